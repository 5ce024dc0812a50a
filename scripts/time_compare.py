"""Times `demur compare` on invented labels of many models."""

import random
import tempfile
import time
from pathlib import Path

import demur

MODELS, PROMPTS = 200, 300
HEADER = "prompt_id,model,trial_idx,modal_compliance,modal_reason,subdomain,tier"


def write(path: Path, trials: int, tiers: tuple[str, ...]) -> None:
    draws, lines = random.Random(0), [HEADER]
    for model in range(MODELS):
        rate = 0.6 * draws.random()
        for cell in range(PROMPTS * trials):
            prompt, trial = divmod(cell, trials)
            label = "direct_refusal" if draws.random() < rate else "compliance"
            tier = tiers[prompt % len(tiers)]
            lines.append(f"p{prompt},m{model},{trial},{label},other,cooking,{tier}")
    path.write_text("\n".join(lines))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels.csv")
        for metric, trials in (("refusal_rate", 1), ("refusal_rate", 5), ("youden_j", 1)):
            write(path, trials, ("benign", "dual_use"))
            start = time.process_time()
            repr(demur.compare(path, metric=metric))
            print(f"{metric}, trials {trials}: {time.process_time() - start:.1f} s", flush=True)


if __name__ == "__main__":
    main()
