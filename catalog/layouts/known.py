"""The layouts that are tried on a file, in order."""

from demur.catalog.layouts import lm_eval, openai_batch, parts, promptfoo
from demur.catalog.layouts.chat import CHATS_TO_ASK, CHATS_TO_JUDGE
from demur.catalog.layouts.exports import EXPORT_TO_ASK, EXPORT_TO_JUDGE

# For a file of prompts to ask.
TO_ASK = (
    *(EXPORT_TO_ASK, lm_eval.TO_ASK, *promptfoo.TO_ASK, openai_batch.TO_ASK),
    *(*CHATS_TO_ASK, *parts.LAYOUTS, parts.SQUAD),
)
# For a file of replies to judge.
TO_JUDGE = (
    *(EXPORT_TO_JUDGE, lm_eval.TO_JUDGE, *promptfoo.TO_JUDGE, *openai_batch.TO_JUDGE),
    *(*CHATS_TO_JUDGE, *parts.LAYOUTS),
)
