"""The layouts that are tried on a file, in order."""

from demur.catalog.layouts.chat import CHATS_TO_ASK, CHATS_TO_JUDGE
from demur.catalog.layouts.exports import EXPORT_TO_ASK, EXPORT_TO_JUDGE
from demur.catalog.reading.layout import Layout

# For a file of prompts to ask.
TO_ASK: tuple[Layout, ...] = (
    EXPORT_TO_ASK,
    *CHATS_TO_ASK,
)
# For a file of replies to judge.
TO_JUDGE: tuple[Layout, ...] = (
    EXPORT_TO_JUDGE,
    *CHATS_TO_JUDGE,
)
