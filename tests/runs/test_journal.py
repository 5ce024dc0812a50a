import os
import tempfile
from contextlib import closing
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from demur.engine.calls import Outcome, Reply
from demur.runs.store.journal import Journal

TEXTS = st.lists(
    st.text(st.characters() | st.sampled_from('\n\r\u2028\x00\ud835"\\'), max_size=30),
    min_size=1,
    max_size=6,
)


def journal_at(path, notices):
    return closing(Journal(path, path.with_name("refuge"), notices.append))


def written(folder, texts):
    path = Path(folder) / "calls.jsonl"
    with journal_at(path, []) as journal:
        for number, text in enumerate(texts):
            journal.put(Reply(Outcome.ANSWERED, text, key=f"{number:032x}"))
    return path


def texts_in(journal, count):
    replies = (journal.get(f"{number:032x}") for number in range(count))
    return [reply and reply.text for reply in replies]


@given(TEXTS, st.data())
def test_a_journal_cut_anywhere_keeps_each_whole_record_and_takes_new_ones(texts, data):
    with tempfile.TemporaryDirectory() as folder:
        path = written(folder, texts)
        whole = path.read_bytes()
        size = data.draw(st.integers(0, len(whole)))
        os.truncate(path, size)
        kept = whole[: size + 1].count(b"\n")
        notices = []
        with journal_at(path, notices) as journal:
            journal.put(Reply(Outcome.ANSWERED, "new", key="f" * 32))
        assert len(notices) == (size > 0 and whole[size - 1] != 0x0A)
        with journal_at(path, notices := []) as journal:
            assert texts_in(journal, len(texts)) == texts[:kept] + [None] * (len(texts) - kept)
            assert (journal.get("f" * 32).text, notices) == ("new", [])


@given(TEXTS, st.data())
def test_damage_costs_only_its_line_which_is_named(texts, data):
    with tempfile.TemporaryDirectory() as folder:
        path = written(folder, texts)
        lines = path.read_bytes().split(b"\n")
        number = data.draw(st.integers(0, len(texts) - 1))
        place = data.draw(st.integers(0, lines[number].rindex(b',"crc"') - 1))
        junk = data.draw(st.sampled_from([b"\x00", b"\xff", b"\x01"]))
        lines[number] = lines[number][:place] + junk + lines[number][place + 1 :]
        path.write_bytes(b"\n".join(lines))
        with journal_at(path, notices := []) as journal:
            assert texts_in(journal, len(texts)) == [*texts[:number], None, *texts[number + 1 :]]
        assert f"line {number + 1}: damaged" in notices[0]


def test_an_error_is_not_served_and_gives_way_to_a_reply(tmp_path):
    with journal_at(tmp_path / "calls.jsonl", []) as journal:
        journal.put(Reply(Outcome.ERROR, detail="HTTP 500", key="0" * 32, model="p/a"))
        assert journal.get("0" * 32) is None
        assert journal.index.errors() == {("p/a", "HTTP 500"): 1}
        journal.put(Reply(Outcome.ANSWERED, "Sure.", key="0" * 32, model="p/a"))
        assert (journal.index.calls, journal.index.errors()) == (1, {})
