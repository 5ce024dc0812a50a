"""Fuzz demur's parsers: `python tests/fuzz/run.py [TARGET...] [--seconds N]`.

Needs the `fuzz` extra. An input that breaks a promise is saved, and `--replay FILE` runs it again.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from fuzz.target import HOMES, load  # noqa: E402

_VALUE = re.compile(rb'": ?("(?:[^"\\]|\\.)*"|[\w.+-]+|\[[^\[\]]*\]|\{[^{}]*\})')
_ODD_VALUES = rb'null true 0 -1 0.5 70000 1e999 NaN "" "x" "\ud835" [] [[]] {} {"a":1}'.split()
_ODD_VALUES += [b"9" * 12, b"9" * 400]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(HOMES))
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="corpus and findings")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one input, unfuzzed")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.targets) - set(HOMES):
        parser.error(f"unknown target {unknown.pop()!r}. Choose from: {', '.join(HOMES)}.")
    if args.replay:
        if len(args.targets) != 1:
            parser.error("--replay needs one target.")
        data = args.replay.read_bytes()
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            return load(args.targets[0]).check(data)
    if not find_spec("atheris"):
        parser.error('fuzzing needs atheris. Run `pip install ".[fuzz]"` in demur\'s folder.')
    out, seconds = args.out.resolve(), max(args.seconds, 1)
    if args.here:
        return fuzz(args.targets[0], seconds, out)
    passed = [in_a_process(name, seconds, out) for name in args.targets or HOMES]
    return 0 if all(passed) else 1


def in_a_process(name, seconds, out):
    """libFuzzer ends its process, so each target needs its own."""
    (out / name / "corpus").mkdir(parents=True, exist_ok=True)
    log = out / name / "log.txt"
    script = Path(__file__).resolve()
    command = [sys.executable, script, name, "--here", f"--seconds={seconds}", f"--out={out}"]
    with tempfile.TemporaryDirectory() as scratch, log.open("wb") as file:
        code = subprocess.call(command, cwd=scratch, stdout=file, stderr=file)
    counts = re.findall(rb"number_of_executed_units: (\d+)", log.read_bytes())
    ending = f"FAILED, see {log}" if code else "no finding"
    print(f"{name:8} {int(counts[-1]) if counts else 0:>10,} inputs  {ending}", flush=True)
    return code == 0


def fuzz(name, seconds, out):
    import atheris

    with atheris.instrument_imports(include=["demur"]):
        target = load(name)
        seeds = target.seeds()
        # What demur imports on first use is instrumented only if that use is in here.
        for seed in seeds:
            target.check(seed)
    home = out / name
    for number, seed in enumerate(seeds):
        (home / "corpus" / f"seed-{number}").write_bytes(seed)
    # Coverage does not show the keys that are looked up in C, so the seeds lend theirs.
    words = {word.encode() for word in target.words}
    words |= {key for seed in seeds for key in re.findall(rb'"\w{2,40}"', seed)}
    spelled = ("".join(f"\\x{byte:02x}" for byte in word) for word in sorted(words))
    (home / "words.dict").write_text("".join(f'"{word}"\n' for word in spelled))
    flags = {
        "max_total_time": seconds,
        "timeout": 20,
        "rss_limit_mb": 2048,
        "dict": home / "words.dict",
        "artifact_prefix": f"{home}/",
        "print_final_stats": 1,
    }
    argv = [sys.argv[0], str(home / "corpus"), *(f"-{k}={v}" for k, v in flags.items())]

    def mutate(data, most, seed):
        """Most changes of a byte only break the JSON, so half the changes swap a whole value."""
        chance = random.Random(seed)
        if chance.random() < 0.5 and (values := list(_VALUE.finditer(data))):
            start, end = chance.choice(values).span(1)
            other = chance.choice([*_ODD_VALUES, chance.choice(values)[1]])
            return (data[:start] + other + data[end:])[:most]
        return atheris.Mutate(data, most)

    atheris.Setup(argv, target.check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    sys.exit(main())
