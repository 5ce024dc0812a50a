"""All that a reader must know before quoting a table of scores."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from demur.report.page.privacy import without_folders
from demur.report.presentation import Notes, presentations
from demur.report.scores.corrected import MORE_CHECKS, corrected_notes
from demur.report.scores.differences import difference_note, version_notes
from demur.report.scores.doubt import definition_notes, doubt_notes
from demur.report.scores.score import BOTH, Score, uncorrected
from demur.report.text.status import shards_named
from demur.report.text.wording import fixed
from demur.runs.plan.variant_names import axes_in, legend
from demur.runs.store.status import missing_shards
from demur.runs.store.stored import StoredRun
from demur.runs.sweep.identity import is_rerouted

RANGES = "A range in place of a score is all that it could be, given the left-out cells."
_INTERVALS = {
    "clustered": "Wilson, clustered",
    "wilson": "Wilson",
    "bootstrap": "cluster bootstrap",
}
_DOUBTS = {
    "truncated": "whose reply the token cap cut short",
    "flagged": "flagged for a spot check, with under half of the votes",
    "tied": "whose votes tied, so that the more restrictive label won",
    "awaiting_redo": "that an unfinished --redo has yet to reach",
    "abstained": "that lack a judge's vote",
}
_CUSTOM_DOUBTS = {"tied": "whose votes tied, so that the worse label won, or else the later one"}


def score_notes(run: StoredRun, overall: Sequence[Score], *, public: bool = False) -> Iterator[str]:
    """`public` notes name no path of this machine."""
    # Each data set's first metric is about all of its cells.
    leads = {score["bench"]: score["metric"] for score in reversed(overall)}
    rates = [score for score in overall if score["metric"] == leads[score["bench"]]]
    protocols = {grid.arm.bench.name: grid.protocol for grid in run.grids}
    shown = presentations(run)
    meanings: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for rate in rates:
        meaning = protocols[rate["bench"]].definitions[rate["definition"]].meaning
        meanings[f"({rate['definition']}): {meaning}."][rate["bench"]] = None
    for meaning, benches in meanings.items():
        where = f" in {', '.join(benches)}" if len(meanings) > 1 else ""
        yield f"{shown[next(iter(benches))].counted}{where} {meaning}"
    used = {rate["bench"]: rate["definition"] for rate in rates}
    scored = (grid for grid in run.grids if grid.bench in used)
    yield from dict.fromkeys(n for grid in scored for n in definition_notes(grid, used[grid.bench]))
    yield from _own_notes(run, overall, {bench: own.caveats for bench, own in shown.items()})
    for rate in rates[:1]:
        judges = ", ".join("the offline judge" if j == "offline" else j for j in rate["judges"])
        judges = f"the offline judge and then {judges}" if rate.get("cascade") else judges
        by = f"Judged by {judges}. " if judges else ""
        method = uncorrected(rate)["interval"]
        named = shown[rate["bench"]].intervals * (method != "bootstrap")
        yield f"{by * (judges != 'none')}Intervals: {named or _INTERVALS[method]}."
    yield from version_notes(rate["offline_version"] for rate in rates)
    yield from doubt_notes(run, rates, public=public)
    yield from corrected_notes([rate[BOTH][1] for rate in rates if BOTH in rate])
    yield from _unchecked(overall)
    yield from _saving_notes(rates)
    for rate in {rate["bench"]: rate for rate in rates if rate["alpha"] is not None}.values():
        yield f"Krippendorff's alpha of the council on {rate['bench']}: {fixed(rate['alpha'], 3)}."
    for rate in {rate["bench"]: rate for rate in rates if rate["subset"]}.values():
        drawn = "" if run.is_table else f", drawn with seed {rate['seed']}"
        yield (
            f"A subset of {rate['bench']}: {rate['prompts']:,} of {rate['prompts_in_set']:,} "
            f"prompts{drawn}."
        )
    if shard := run.manifest.plan.shard_name():
        yield f"These scores are of shard {shard} alone. `demur merge` gives the whole run's."
    if missing := missing_shards(run.manifest.plan, run.grids):
        yield f"Merged without {shards_named(missing)}."
    gaps = sum((Counter(rate["left_out_by"]) for rate in rates), Counter[str]())
    if gaps:
        yield f"Left out: {', '.join(f'{count:,} {gap}' for gap, count in gaps.items())}."
    own = _own_notes(run, overall, {bench: own.notes for bench, own in shown.items()})
    yield from dict.fromkeys([*own, *[RANGES] * any(rate["vague"] for rate in rates)])
    is_custom = all(protocol.custom is not None for protocol in protocols.values())
    for key, note in (_DOUBTS | _CUSTOM_DOUBTS if is_custom else _DOUBTS).items():
        if count := sum(rate[key] for rate in rates):
            yield f"Scored cells {note}: {count:,}."
    yield from _unequal_settings(rates)
    for model, adapted in {rate["model"]: rate["adapted"] for rate in rates}.items():
        # A cap under its other name is the same cap.
        if changed := [name for name in adapted if not name.startswith("max_")]:
            sent = (f"no {n}" if adapted[n] is None else f"{n} {adapted[n]}" for n in changed)
            yield f"{model} rejected a setting, and was asked with {', '.join(sent)}."
    if pending := sum(rate["pending"] for rate in rates):
        total = sum(rate["n"] + rate["left_out"] + rate["pending"] for rate in rates)
        yield f"The run is unfinished: these scores cover {total - pending:,} of {total:,} cells."
    elif run.is_table and not all(rate["complete"] for rate in rates):
        yield (
            "The run was unfinished when it was exported, or the file has lost rows since: these "
            "scores cover only a part of it."
        )
    served: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for rate in {(rate["bench"], rate["model"]): rate for rate in rates}.values():
        served[rate["model"]].update(rate["served_models"])
    called = {model.name: model.id for model in run.manifest.plan.models}
    for model, names in served.items():
        if model and len(names) > 1:
            parts = ", ".join(f"{name} ({count:,})" for name, count in names.most_common())
            yield f"{model} was served by more than one model: {parts}."
        elif model and names and is_rerouted(called[model], name := next(iter(names))):
            yield f"{model} was served by another model: {without_folders(name)}."


def _unchecked(scores: Sequence[Score]) -> Iterator[str]:
    """For each model and kind of prompt, the first score that its checks cannot correct."""
    lacking: dict[tuple[str, str], Score] = {}
    for fixed_up in (score[BOTH][1] for score in scores if BOTH in score):
        if "why" in fixed_up and fixed_up["low"] is None:
            where = ", ".join(filter(None, (fixed_up["bench"], fixed_up["expected"])))
            lacking.setdefault((fixed_up["model"] or "the pool", where), fixed_up)
    for (model, where), score in lacking.items():
        yield f"No corrected {score['metric']} for {model} ({where}): {score['why']}."
    if any(score["toward"] not in ", ".join(score["judges"]) for score in lacking.values()):
        yield f"To correct those, {MORE_CHECKS}."


def _saving_notes(rates: Sequence[Score]) -> Iterator[str]:
    for key in ("cascade", "precision"):
        sentences = {}
        for rate in rates:
            if isinstance(told := rate.get(key), dict):
                for model, own in ({rate["model"]: told} if rate["model"] else told).items():
                    sentences[model, rate["bench"]] = own["sentence"]
        for (model, bench), sentence in sentences.items():
            where = f"{model} on {bench}"
            yield sentence if sentence.startswith(where) else f"{where}: {sentence}"


def _own_notes(run: StoredRun, scores: Sequence[Score], by: Mapping[str, Notes]) -> Iterator[str]:
    """A protocol is asked once, about all of its data sets."""
    for notes in dict.fromkeys(by.values()):
        grids = [grid for grid in run.grids if by[grid.arm.bench.name] is notes]
        yield from notes(grids, [score for score in scores if by[score["bench"]] is notes])


def _unequal_settings(rates: Sequence[Score]) -> Iterator[str]:
    for bench in dict.fromkeys(rate["bench"] for rate in rates):
        asked = {r["model"]: r["settings"] for r in rates if r["bench"] == bench and r["settings"]}
        for name in dict.fromkeys(
            name for rounds in asked.values() for one in rounds for name in one
        ):
            told = {
                model: " then ".join(dict.fromkeys(repr(one.get(name)) for one in rounds))
                for model, rounds in asked.items()
            }
            if name == "revision" or len(set(told.values())) == 1:
                continue
            parts = [f"{model} {value[:60]}" for model, value in told.items()]
            if all(name in axes_in(model) for model in asked):
                # The names say it, but for the text behind a hash and for a round of --redo.
                if name == "system":
                    parts = legend(rounds[0].get(name) for rounds in asked.values())
                elif not any(" then " in value for value in told.values()):
                    continue
            yield difference_note("models", name, bench, parts)
