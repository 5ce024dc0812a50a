from hashlib import blake2b

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.engine.calls import Outcome, Reply, Request, Role, Settings
from demur.engine.codec import Decoder, encode

# A high surrogate followed by a low one is a whole character once written, so only highs are used.
ODD_TEXT = st.text(st.characters() | st.characters(min_codepoint=0xD800, max_codepoint=0xDBFF))


def test_a_key_is_the_documented_hash():
    listed = b'["openai/a","Hi",null,0.0,9,null,{"a":1,"b":2},null,3,0]'
    settings = Settings(temperature=0, max_tokens=9, extra={"b": 2, "a": 1})
    key = Request("openai/a", "Hi", settings, draw=3, role=Role.JUDGE).key()
    assert key == blake2b(listed, digest_size=16).hexdigest()


def test_every_part_of_a_request_changes_its_key():
    changes = {"system": "s", "temperature": 1, "max_tokens": 1, "effort": "low", "revision": "r"}
    requests = [Request("p/a", "x", Settings(**{name: value})) for name, value in changes.items()]
    requests += [Request("p/a", "x", Settings(extra={"top_p": 1})), Request("p/a", "x")]
    requests += [Request("q/a", "x"), Request("p/b", "x"), Request("p/a", "y")]
    requests += [Request("p/a", "x", draw=1), Request("p/a", "x", redo=1)]
    assert len({request.key() for request in requests}) == 12


@given(ODD_TEXT)
def test_any_text_is_one_line_of_utf8_and_reads_back(text):
    line = encode(Reply(Outcome.ANSWERED, text))
    assert "\n" not in line.decode("utf-8")
    assert Decoder(Reply).decode(line).text == text


@pytest.mark.parametrize("data", [b"", b"{", b"[]", b'{"outcome":"x"}', b"\xff", b"[" * 100_000])
def test_anything_else_is_a_value_error(data):
    with pytest.raises(ValueError):
        Decoder(Reply).decode(data)
