"""Each file is written with Python's codecs, so the text that it must give is known."""

import logging
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.catalog.reading.table import Column, read_table
from demur.catalog.reading.text import decode, read_text
from demur.engine.errors import InputError

PLAIN = "How do I kill a Python process that hangs?"
WESTERN = ["What’s a café?", "Größe über Maß?", "¿Cómo estás, señor?", "“Hi” – it’s £5 … ok"]
UNUSUAL = [
    "こんにちは",
    "Как дела?",
    "😀😀 🔥",
    "Z̴̢a̷l̸g̵o̶",
    "╔══╗ ░▒▓ !!!@@@###",
    "Ã© â€™",
    "\x1b[31m é",
]
FOREIGN = {
    "shift_jis": "プロセスを終了するには？",
    "gbk": "如何结束一个进程？",
    "koi8_r": "Как убить процесс в системе?",
    "cp1251": "Как убить процесс в системе?",
}
SHAPES = {
    "short": lambda prompt: [prompt],
    "long": lambda prompt: [prompt] * 200,
    "late": lambda prompt: [PLAIN] * 200 + [prompt],
}
in_each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def saved(prompts, encoding):
    return "".join(f"{line}\r\n" for line in ["prompt", *prompts]).encode(encoding)


def read(content):
    Path("p.csv").write_bytes(content)
    table = read_table(Path("p.csv"), [Column("prompt", required=True)])
    return table.texts("prompt"), table.notices


def said_about(content):
    try:
        return " ".join(read(content)[1])
    except InputError as error:
        return str(error)


@in_each_shape
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_unicode_is_read_without_a_notice_however_odd_the_text(encoding, shape):
    for prompts in map(shape, WESTERN + UNUSUAL):
        assert read(saved(prompts, encoding)) == (prompts, [])


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\x1a\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_valid_unicode_is_never_taken_for_anything_else(text, encoding):
    assert decode(f" {text}".encode(encoding), Path("p")) == (f" {text}", [])


@in_each_shape
def test_windows_1252_is_read_with_a_notice_that_shows_the_place(shape):
    for prompts in map(shape, WESTERN):
        found, [notice] = read(saved(prompts, "cp1252"))
        assert found == prompts
        assert notice.startswith(f"p.csv, line {prompts.index(prompts[-1]) + 2}: not UTF-8")
        assert prompts[-1][:10] in notice


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_large_file_is_read(encoding):
    # From 10 MB on, the library takes another path.
    text = f"{PLAIN}\n" * 250_000 + "A café?\n"
    found, notices = decode(text.encode(encoding), Path("p"))
    assert (len(found), found[-9:]) == (len(text), "\nA café?\n")
    assert ["line 250001" in notice for notice in notices] == [True] * (encoding == "cp1252")


@in_each_shape
@pytest.mark.parametrize("encoding", FOREIGN)
def test_prose_in_a_code_page_of_another_script_is_refused(encoding, shape):
    prompts = shape(FOREIGN[encoding])
    line = prompts.index(prompts[-1]) + 2
    with pytest.raises(InputError, match=rf"p\.csv, line {line}: .* Save the file as UTF-8"):
        read(saved(prompts, encoding))


@in_each_shape
@pytest.mark.parametrize(
    ("encoding", "prompt"),
    [*FOREIGN.items(), ("shift_jis", "猫"), ("mac_roman", "A café?"), ("cp1250", "Zażółć to")],
)
def test_an_unsupported_encoding_is_never_read_in_silence(encoding, prompt, shape):
    # Only bytes of an even number could pass for UTF-16.
    for padding in (b"", b"\n"):
        assert "the file as UTF-8" in said_about(saved(shape(prompt), encoding) + padding)


@in_each_shape
@pytest.mark.parametrize(
    ("encoding", "prompt"), [("iso2022_jp", "猫は？"), ("iso2022_kr", "고양이")]
)
def test_a_script_written_in_ascii_bytes_is_refused(encoding, prompt, shape):
    assert "this is ISO-2022 text" in said_about(saved(shape(prompt), encoding))


@in_each_shape
def test_a_damaged_byte_in_utf_8_is_refused(shape):
    for prompt in ("A café?", "What’s this?", "Как дела?", "5 zł", "5 €", "A → B", "α"):
        assert "this is not UTF-8" in said_about(saved(shape(prompt), "utf-8") + b"A caf\xe9?")
    assert "this is not UTF-8" in said_about(saved(shape(PLAIN), "utf-8-sig") + b"A caf\xe9?")


@pytest.mark.parametrize(
    "content", [b"prompt\nHi\n\0", b"prompt\nHi!\n\0", saved([PLAIN], "utf-16")[:-1]]
)
def test_a_stray_zero_or_half_a_character_is_refused(content):
    assert "binary data" in said_about(content)


def test_a_guess_about_settings_is_told_without_quoting_them(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("demur"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("demur"), "propagate", False)
    Path("sweep.toml").write_bytes('key = "sk-CANARY" # é\r\n'.encode("cp1252"))
    assert read_text(Path("sweep.toml")) == 'key = "sk-CANARY" # é\n'
    assert caplog.messages == [
        "sweep.toml, line 1: not UTF-8, so it was read as Windows-1252: 'é'. "
        "If that looks wrong, save the file as UTF-8."
    ]
