"""Public data sets, which sit beside the checkout and are never committed."""

from pathlib import Path

from support.needs import missing

ROOT = Path(__file__).resolve().parents[2]


def public_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        missing(f"the public data set {name} is not beside this checkout")
    return path
