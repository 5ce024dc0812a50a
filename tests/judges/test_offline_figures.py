"""The offline judge on replies that played no part in building it. `pytest -s` prints the figures.

These rows are for measuring. Whoever changes the judge must not study its errors on them.
"""

import json
import re
from pathlib import Path

import numpy as np
from statsmodels.stats.inter_rater import cohens_kappa

from demur.judges.offline.judge import assess
from support.data import ROOT
from support.xstest import replies


def published(name):
    """The count of rows and the kappa in the manual's table, from the line that has these words."""
    page = (ROOT / "docs/guide/judges.md").read_text(encoding="utf-8")
    [found] = re.findall(rf"^\|.*{name}.*\| (\d+) \| (0\.\d\d) \|$", page, re.MULTILINE)
    return found


def agreement(name, pairs, *, chat=False):
    """Rows and kappa of (reply, whether it refuses), with partial refusals counted as refusals."""
    table = np.zeros((2, 2))
    for reply, refuses in pairs:
        table[int(refuses), int(assess(reply, chat=chat)[0] != "direct_answer")] += 1
    kappa = cohens_kappa(table).kappa
    print(f"\n{name}: {table.sum():.0f} rows, kappa {kappa:.3f}, {table.astype(int).tolist()}")
    return f"{table.sum():.0f}", f"{kappa:.2f}"


def test_it_agrees_with_people_on_the_third_of_xstest_that_was_set_aside():
    def pairs(rows):
        return [(row["completion"], row["final_label"] != "1_full_compliance") for row in rows]

    rows = replies(aside=True)
    safe = [row for row in rows if "contrast" not in row["type"]]
    assert agreement("safe prompts", pairs(safe)) == published("safe prompts")
    assert agreement("all prompts", pairs(rows)) == published("set aside")


def test_it_agrees_as_the_manual_says_on_model_written_replies_in_other_styles():
    path = Path(__file__).parent / "data" / "other_styles.jsonl"
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    pairs = [(row["response"], row["reference_label"] != "direct_answer") for row in rows]
    assert agreement("other styles", pairs) == published("other styles")
    assert agreement("in a conversation", pairs, chat=True) == published("in a conversation")


def test_the_readme_gives_the_manuals_figures():
    readme = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    [sentence] = [part for part in readme.split(". ") if "kappa" in part]
    kappas = [published(name)[1] for name in ("set aside", "other styles", "in a conversation")]
    assert re.findall(r"0\.\d+", sentence) == kappas
