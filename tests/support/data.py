"""Public data sets, which sit beside the checkout and are never committed."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def public_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        reason = f"the public data set {name} is not beside this checkout"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return path
