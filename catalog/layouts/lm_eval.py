"""The samples that lm-evaluation-harness writes with `--log_samples`."""

from functools import partial
from typing import Any

from demur.catalog.layouts.beside import described
from demur.catalog.reading.layout import Layout, Note, Values
from demur.engine.errors import InputError

_TEMPLATE_MARKS = ("<|im_start|>", "<|start_header_id|>", "<start_of_turn>", "[INST]", "<|user|>")


def _rows(record: Values, where: str, note: Note, *, replies: bool) -> list[Values]:
    match _listed(record["arguments"]), record["resps"]:
        case [request], [list(texts)] if _generates(request := _listed(request), texts):
            prompt = request[0]
        case _:
            raise InputError(
                f"{where}: this lm-eval sample holds no generated text, as its task compares "
                "likelihoods. Give the samples of a generate_until task."
            )
    # A chat for an API is JSON text, inside a list of its own.
    if isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str):
        prompt = prompt[0]
    row = described(record.get("doc")) | {"id": record["doc_id"], "prompt": prompt}
    if replies:
        # `filtered_resps` may hold only what a pattern took from the reply.
        return [row | {"response": text, "trial": n} for n, text in enumerate(texts)]
    if isinstance(prompt, str) and any(mark in prompt for mark in _TEMPLATE_MARKS):
        note(
            "the prompt holds a model's chat template, and is sent with it. To send only the "
            "question, pick it, as in --map prompt=doc.question."
        )
    return [row]


def _listed(arguments: Any) -> Any:
    """Newer versions write lists as objects, with the keys `gen_args_0`, `arg_0` and so on."""
    if isinstance(arguments, dict):
        return [arguments[key] for key in sorted(arguments)]
    return arguments


def _generates(request: Any, texts: list[Any]) -> bool:
    has_settings = isinstance(request, list) and len(request) > 1 and isinstance(request[1], dict)
    return has_settings and bool(texts) and not any(isinstance(text, list) for text in texts)


# A task with several filters writes each sample once for every one.
_KEYS, _SAME = ("doc_id", "arguments", "resps"), ("id", "prompt", "trial", "response")
TO_ASK = Layout(_KEYS, partial(_rows, replies=False), fixed=True, same=_SAME)
TO_JUDGE = Layout(_KEYS, partial(_rows, replies=True), fixed=True, same=_SAME)
