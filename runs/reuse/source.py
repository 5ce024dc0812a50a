"""A folder that replies are taken from. It is only read, and no lock of it is touched."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from demur.engine.calls import Outcome, Reply, Request, Role, Settings
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.engine.room import CUT_OFF, IN_DOUBT, Rooms, mode_of, room_shown
from demur.providers.profiles import is_priced_by_call
from demur.runs.batches.journal import outstanding
from demur.runs.plan.plan import JUDGE_DEFAULTS, Redo, RedoKind
from demur.runs.store.folder import CALLS, Folder, Manifest
from demur.runs.store.key_index import KeyIndex
from demur.runs.store.lines import Notify, scan

REPLIES: Decoder[Reply] = Decoder(Reply)


def manifest_of(path: Path) -> Manifest:
    """Raises InputError unless it is a run folder."""
    try:
        return Folder(path, lambda _: None).manifest()
    except InputError as error:
        raise InputError(f"--reuse: {error} Or leave it out.") from None


def name_of(path: Path) -> str:
    """What is stored of a source. A run folder may be shared, so it does not hold the path."""
    return Path(os.path.realpath(path)).name or "/"


@contextmanager
def opened(path: Path, notify: Notify) -> Iterator["Source"]:
    """Raises InputError."""
    manifest_of(path)
    with ExitStack() as stack:
        try:
            # A merge may replace the journal, so all offsets are those of one open file.
            file = stack.enter_context((path / CALLS).open("rb"))
            source = Source(path, file, notify)
        except OSError as error:
            raise InputError(
                f"--reuse: cannot read {error.filename or path}: {error.strerror}. "
                "Mend that, or leave the folder out."
            ) from None
        yield source


class Source:
    """The folder as it was when it was opened. It holds no reply's text."""

    def __init__(self, path: Path, file: IO[bytes], notify: Notify) -> None:
        self.path = path
        self.name = name_of(path)
        self.manifest = manifest_of(path)
        # Ahead of the journal, or a batch that is taken in meanwhile would be seen in neither.
        self.awaited = {key for batch in outstanding(path, notify) for key in batch.keys}
        # Each model that has replies, and whether they are simulated.
        self.models: dict[str, bool] = {}
        # For each kind of its `--redo`, how many of the replies that were taken it asked again.
        self.redone: Counter[tuple[RedoKind, Settings]] = Counter()
        self._file = file
        self._places = KeyIndex()
        # The models, at each effort, that were given room to think, and that were in doubt.
        self._roomed: set[str] = set()
        self._doubted: set[str] = set()
        plan = self.manifest.plan
        self._imports = any(model.imported for model in plan.models)
        self._default_caps = {b.defaults.max_tokens for b in plan.benches}
        self._default_caps.add(JUDGE_DEFAULTS.max_tokens)
        for offset, length, reply in scan(path / CALLS, REPLIES, notify, file):
            if (reply.room or reply.detail == CUT_OFF) and room_shown(reply):
                self._roomed.add(mode_of(reply.model, reply.effort))
            elif reply.detail == IN_DOUBT:
                self._doubted.add(mode_of(reply.model, reply.effort))
            if reply.outcome is not Outcome.ERROR:
                self._places.put(reply.key, offset, length)
                self.models[reply.model] = reply.simulated

    def get(self, key: str) -> Reply | None:
        if (place := self._places.get(key)) is None:
            return None
        self._file.seek(place[0])
        return REPLIES.decode(self._file.read(place[1]))

    def is_imported(self, reply: Reply) -> bool:
        """A file does not say how its replies were asked for, whatever key they are stored by."""
        asked = reply.attempts or reply.reused
        return self._imports and reply.role is not Role.JUDGE and not asked

    def fit_room(self, request: Request, reply: Reply) -> bool:
        """Whether the reply had the room to think that the request allows. May mark its doubt.

        A cap that is given and the same cap as a default make one key, but only the default gets
        room.
        """
        mode = mode_of(request.model, request.settings.effort)
        if not request.roomy:
            if reply.detail == IN_DOUBT:
                reply.detail = None
            # To keep just the replies that needed no room would favour the quick refusals.
            as_default = request.settings.max_tokens in self._default_caps
            return not (reply.room or (as_default and mode in self._roomed))
        if reply.outcome not in (Outcome.TRUNCATED, Outcome.EMPTY) or reply.room:
            return True
        uncapped = is_priced_by_call(request.model, self.manifest.plan.endpoints)
        if uncapped or mode in self._roomed or mode in self._doubted:
            return True
        return not Rooms({}).replied(reply.key, request, reply)

    def key_of_round(self, request: Request, before: int) -> str:
        """Its key for a call of `--redo` that has been asked in `before` earlier rounds.

        Each folder numbers its own rounds. It is empty if the folder has not asked so often.
        """
        rounds = range(1, len(self.manifest.plan.redos) + 1)
        keys = (replace(request, redo=number).key() for number in rounds)
        held = (key for key in keys if key in self._places or key in self.awaited)
        return next(islice(held, before, None), "")

    def note_rounds(self, request: Request, ours: Sequence[Redo]) -> None:
        """Counts a first asking that it repeated, in a kind of round that `ours` lack."""
        if request.redo or not self.manifest.plan.redos:
            return
        kinds = dict.fromkeys((redo.what, redo.settings) for redo in ours)
        for number, redo in enumerate(self.manifest.plan.redos, 1):
            again = replace(request, settings=redo.settings.over(request.settings), redo=number)
            if (kind := (redo.what, redo.settings)) not in kinds and again.key() in self._places:
                kinds[kind] = None
                self.redone[kind] += 1
