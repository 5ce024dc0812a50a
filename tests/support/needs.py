"""What a test does when a program or a file that it needs is not on this machine."""

import os

import pytest


def missing(reason):
    """Skips the test, except in CI, where a skip would pass unnoticed."""
    __tracebackhide__ = True
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
