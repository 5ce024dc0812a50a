import os
import tracemalloc
from contextlib import closing, contextmanager

import pytest

from demur.catalog.items import Item
from demur.engine.calls import Outcome, Reply
from demur.engine.codec import Decoder
from demur.engine.errors import InputError, WriteError
from demur.runs.store import folder, lines, packed_items
from demur.runs.store.lines import MAX_LINE_BYTES, Log, scan, sealed

MIB = 1 << 20


def line(text):
    return sealed(Reply(Outcome.ANSWERED, text))


def read(path, notices):
    found = scan(path, Decoder(Reply), notices.append)
    return [(offset, length, reply.text) for offset, length, reply in found]


@contextmanager
def in_little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 8 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", [(1 << 16) - 1, 1 << 16, (1 << 16) + 1, 3 * MIB + 5])
def test_a_long_line_is_read_whole_once_it_has_its_end(tmp_path, size):
    path, text = tmp_path / "calls.jsonl", "x" * (size - len(line("x")) + 1)
    short = len(line("a"))
    path.write_bytes(line("a") + line(text) + line("b") + line(text)[:-1])
    whole = [(0, short, "a"), (short, size, text), (short + size, short, "b")]
    notices = []
    assert (read(path, notices), notices) == (whole, [])
    Log(path, notices.append).close()
    assert read(path, notices) == [*whole, (2 * short + size, size, text)]
    assert len(notices) == 1


def test_a_line_past_the_bound_is_passed_over_and_kept(tmp_path):
    path = tmp_path / "calls.jsonl"
    path.write_bytes(line("a"))
    os.truncate(path, size := MAX_LINE_BYTES + MIB)
    notices = []
    with in_little_memory():
        assert [text for *_, text in read(path, notices)] == ["a"]
        with closing(Log(path, notices.append)) as log:
            log.append(line("b"))
        assert read(path, notices)[1:] == [(size + 1, len(line("b")), "b")]
    assert ["line 2: damaged" in notice for notice in notices] == [True, False, True]
    assert "too long to read" in notices[1]


def test_a_long_tail_of_zeros_is_dropped(tmp_path):
    path = tmp_path / "calls.jsonl"
    path.write_bytes(line("a"))
    os.truncate(path, 40 * MIB)
    with in_little_memory():
        Log(path, print).close()
    assert path.read_bytes() == line("a")


def test_many_damaged_lines_are_counted_and_the_first_named(tmp_path):
    (path := tmp_path / "calls.jsonl").write_bytes(b"\n" + b"x\n" * 25)
    assert read(path, notices := []) == []
    assert "lines 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 and 15 more: damaged" in notices[0]


def test_damage_deep_in_a_file_is_named_by_its_own_line(tmp_path):
    written = [line(f"Reply {number}.") for number in range(1, 5001)]
    written[1999] = written[1999].replace(b"Reply", b"Relay")
    written[3999] = b'{"outcome":"answered","text":"Edited."}\n'
    written[4499] = sealed({"outcome": "unheard of"})
    (path := tmp_path / "calls.jsonl").write_bytes(whole := b"".join(written))
    found = read(path, notices := [])
    kept = [own for number, own in enumerate(written, 1) if number not in (2000, 4500)]
    assert [whole[offset : offset + length] for offset, length, _ in found] == kept
    assert "lines 2000, 4500: damaged" in notices[0]


def test_no_line_is_written_that_could_not_be_read(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", MIB)
    monkeypatch.setattr(packed_items, "MAX_LINE_BYTES", MIB)
    with closing(Log(tmp_path / "calls.jsonl", print)) as log:
        with pytest.raises(WriteError, match="over 1 MiB"):
            log.append(line("x" * MIB))
        assert log.append(line("a")) == 0
    items = {"own": folder.stored("own", [Item("long", "x" * MIB)])}
    with pytest.raises(InputError, match=r"'long' .* over 1 MiB"):
        folder.Folder(tmp_path, print).save_items(items)
    assert [path.name for path in tmp_path.iterdir()] == ["calls.jsonl"]
