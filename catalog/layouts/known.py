"""The layouts that are tried on a file, in order."""

from demur.catalog.reading.layout import Layout

# For a file of prompts to ask.
TO_ASK: tuple[Layout, ...] = ()
# For a file of replies to judge.
TO_JUDGE: tuple[Layout, ...] = ()
