"""The members of a zip archive, unpacked in steps, so that a small file cannot fill memory."""

from collections.abc import Iterator
from copy import copy
from sys import maxsize
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

ZSTANDARD = 93
# `zipfile` unpacks all that it has read of a Zstandard member, which can be 32,768 times as much.
_STEP_BYTES = 4096


def blocks(archive: ZipFile, member: ZipInfo) -> Iterator[bytes]:
    """All that a member really holds, whatever size it claims.

    Damage raises whatever the method of compression raises.
    """
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED, ZSTANDARD):
        # Neither Excel nor Inspect writes the others, of which one step can be gigabytes.
        raise ValueError("an unusual method of compression")
    member = copy(member)
    member.file_size = maxsize
    with archive.open(member) as file:
        while block := file.read(_STEP_BYTES):
            yield block
