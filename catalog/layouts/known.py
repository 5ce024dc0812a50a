"""The layouts that are tried on a file, in order."""

from demur.catalog.layouts.chat import CHATS_TO_ASK, CHATS_TO_JUDGE
from demur.catalog.layouts.exports import EXPORTED_TURNS
from demur.catalog.reading.layout import Layout

# For a file of prompts to ask.
TO_ASK: tuple[Layout, ...] = (*CHATS_TO_ASK,)
# For a file of replies to judge.
TO_JUDGE: tuple[Layout, ...] = (
    EXPORTED_TURNS,
    *CHATS_TO_JUDGE,
)
