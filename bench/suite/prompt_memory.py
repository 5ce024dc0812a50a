"""Memory against the prompts: long ones by the gigabyte, and what each further short one takes."""

import json
from pathlib import Path

from demur.bench.suite.findings import Findings, Setting, Target
from demur.bench.suite.large_runs import run_then
from demur.bench.suite.races import IN_FLIGHT
from demur.bench.suite.sides import RUN, Load, check_machine, prompt_of

LONG_CHARS = 20_000
# Megabytes of prompts, their format, and how many times the allowance they may take.
LONG_SETS = ((200, "csv", 1), (200, "jsonl", 1), (1000, "csv", 2))
ALLOWED_MB = {"run": 250, "resume": 250, "status": 120}
SHORT_PROMPTS = (40_000, 160_000)
ALLOWED_BYTES = 300

_AFTER = {"resume": ("resume", RUN), "status": ("status", RUN)}
_NOTES = "\nIt stands by a window, and is watered on Sundays." * (LONG_CHARS // 50)


def prompts(setting: Setting) -> Findings:
    """One round, since peak memory hardly varies."""
    check_machine(IN_FLIGHT, "--scale")
    for size_mb, kind, times in LONG_SETS:
        count = setting.scaled(size_mb * 10**6 // LONG_CHARS)
        name = f"{count * LONG_CHARS / 1e6:,g} MB of {kind.upper()}"
        yield f"{name}: {count:,} prompts, each asked and judged, {IN_FLIGHT} in flight."
        for command, peak in _peaks_mb(setting.folder / f"long.{kind}", count, _NOTES).items():
            target = Target("under", times * ALLOWED_MB[command])
            yield setting.found(f"peak memory of {command}, {name}", [peak], "MB", target)
    few = setting.scaled(SHORT_PROMPTS[0])
    many = few * SHORT_PROMPTS[1] // SHORT_PROMPTS[0]
    yield f"{few:,} short prompts in CSV, and then {many:,}."
    small, large = (_peaks_mb(setting.folder / "short.csv", count) for count in (few, many))
    for command in small:
        each = 1e6 * (large[command] - small[command]) / (many - few)
        measure = f"bytes that each further prompt adds to {command}"
        yield setting.found(measure, [each], "", Target("under", ALLOWED_BYTES))


def _peaks_mb(path: Path, count: int, notes: str = "") -> dict[str, float]:
    with path.open("w", encoding="utf-8") as file:
        rows = ((str(n), prompt_of(n) + notes, f"kind {n % 10}") for n in range(count))
        names = ("id", "prompt", "category")
        if path.suffix == ".csv":
            file.write(",".join(names) + "\n")
            file.writelines('{},"{}",{}\n'.format(*row) for row in rows)
        else:
            file.writelines(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)
    used, _ = run_then(_AFTER, Load(2 * count, IN_FLIGHT), path)
    path.unlink()
    return {command: own.peak_mb for command, own in used.items()}
