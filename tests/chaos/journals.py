"""Reads a run's journals as docs/reference/run-folder.md describes them, and harms them."""

import json
import re
import zlib
from collections import Counter

from chaos.schedule import EMPTIED, TORN


def records(path, unended=True):
    """Those of the lines that are sound. One that is `unended` waits for a writer's repair."""
    found = []
    *lines, last = path.read_bytes().split(b"\n") if path.exists() else [b""]
    for line in [*lines, last] if unended else lines:
        try:
            record = json.loads(line.decode())
        except ValueError:
            continue
        body = line.rpartition(b',"crc"')[0]
        crc = f"{zlib.crc32(body):08x}"
        if isinstance(record, dict) and record.get("crc", crc) == crc:
            found.append(record)
    return found


def receipt_in(text):
    return int(re.search(r"receipt (\d+)", text)[1])


def receipts(replies):
    return [receipt_in(reply["text"]) for reply in replies if reply["outcome"] != "error"]


def take_out(path, receipt):
    """Leaves the journal as if this reply had never been written."""
    lines = path.read_bytes().splitlines(keepends=True)
    mark = f"receipt {receipt}.".encode()
    path.write_bytes(b"".join(line for line in lines if mark not in line))


def harm(path, how, chance):
    """The records that this has cost, or None if there was no line to harm."""
    before = records(path)
    data = bytearray(path.read_bytes() if before else b"")
    if not data.endswith(b"\n"):
        return None
    if how == EMPTIED:
        data = b""
    elif how == TORN:
        last = data[data.rfind(b"\n", 0, -1) + 1 :]
        part = chance.randrange(1, max(2, len(last) - 1))
        # Part of a further line, part of the last one, or all of that but its end.
        data = chance.choice([data + last[:part], data[:-part], data[:-1]])
    elif chance.random() < 0.6:
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    else:
        # This can take a line end with it, and so two lines.
        at = chance.randrange(len(data))
        data[at : at + 40] = bytes(len(data[at : at + 40]))
    path.write_bytes(data)
    lost = Counter(map(_content, before)) - Counter(map(_content, records(path)))
    return list(map(json.loads, lost.elements()))


def _content(record):
    # A checksum whose name was hit is a stray field of three letters, on a line that still stands.
    return json.dumps({k: v for k, v in record.items() if len(k) != 3 or k == "key"})
