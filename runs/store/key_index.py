"""Where each key's line lies in a file, in about 30 bytes a key. A dict would take 150."""

from binascii import a2b_hex
from struct import Struct

_KEY_BYTES = 16
_RECORD = Struct(f"<{_KEY_BYTES}sQI")
_WIDTH = _RECORD.size
_BUCKETS = 1 << 16


class KeyIndex:
    """Whole keys are kept, so none is ever taken for another.

    A bucket is a string of fixed-width records, which `find` searches at the speed of C. There
    are enough buckets for tens of millions of keys, so a run never waits for a table to grow.
    """

    def __init__(self, buckets: int = _BUCKETS) -> None:
        self._buckets = [b""] * buckets
        self._count = buckets
        # Keys that are not 32 hex digits in lower case, as an import's may be.
        self._others: dict[str, tuple[int, int]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._buckets)) // _WIDTH + len(self._others)

    def __contains__(self, key: str) -> bool:
        if (packed := _packed(key)) is None:
            return key in self._others
        bucket = self._buckets[hash(key) % self._count]
        return bucket.find(packed) % _WIDTH == 0 or _find(bucket, packed) >= 0

    def get(self, key: str) -> tuple[int, int] | None:
        """The offset and length that were last put under `key`."""
        if (packed := _packed(key)) is None:
            return self._others.get(key)
        bucket = self._buckets[hash(key) % self._count]
        at = _find(bucket, packed)
        return None if at < 0 else _RECORD.unpack_from(bucket, at)[1:]

    def put(self, key: str, offset: int, length: int) -> None:
        if (packed := _packed(key)) is None:
            self._others[key] = offset, length
            return
        number = hash(key) % self._count
        bucket = self._buckets[number]
        if bucket.find(packed) >= 0 and (at := _find(bucket, packed)) >= 0:
            bucket = bucket[:at] + bucket[at + _WIDTH :]
        self._buckets[number] = bucket + _RECORD.pack(packed, offset, length)


def _packed(key: str) -> bytes | None:
    try:
        packed = a2b_hex(key)
    except ValueError:
        return None
    return packed if len(packed) == _KEY_BYTES and packed.hex() == key else None


def _find(bucket: bytes, packed: bytes) -> int:
    at = bucket.find(packed)
    # The same bytes may also lie across two records.
    while at > 0 and at % _WIDTH:
        at = bucket.find(packed, at + 1)
    return at
