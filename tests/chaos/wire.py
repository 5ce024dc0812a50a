"""A completion as each API puts it on the wire: whole, or as the events of a stream."""

import json
import struct
import zlib

_FINISHES = {
    "chat": {"answered": "stop", "truncated": "length", "blocked": "content_filter"},
    "responses": {"answered": None, "truncated": "max_output_tokens", "blocked": "content_filter"},
    "messages": {"answered": "end_turn", "truncated": "max_tokens", "blocked": "refusal"},
    "converse": {"answered": "end_turn", "truncated": "max_tokens", "blocked": "content_filtered"},
}
LAST_CHUNK = b"0\r\n\r\n"


def question_in(body):
    content = body.get("input") or body["messages"]
    while not isinstance(content, str):
        content = content[-1].get("content") or content[-1]["text"]
    return content


def response(status, body, more=""):
    head = f"HTTP/1.1 {status} -\r\ncontent-type: application/json\r\n{more}"
    return f"{head}content-length: {len(body)}\r\n\r\n".encode() + body


def error(status, message, more=""):
    kind = {400: "invalid_request", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
    problem = {"type": f"{kind.get(status, 'api')}_error", "message": message}
    body = json.dumps({"type": "error", "error": problem})
    if status in (502, 504, 524):
        body = f"<html><title>{message}</title>"
    return response(status, body.encode(), more)


def chunked(dialect, pieces):
    """The head of a stream and these pieces. LAST_CHUNK ends it."""
    kind = "application/vnd.amazon.eventstream" if dialect == "converse" else "text/event-stream"
    head = f"HTTP/1.1 200 -\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked\r\n\r\n"
    return head.encode() + b"".join(b"%x\r\n%s\r\n" % (len(p), p) for p in pieces if p)


def whole(dialect, purchase):
    text, finish = purchase.text, _FINISHES[dialect][purchase.outcome]
    read, written = purchase.tokens
    named = {"id": f"reply-{purchase.receipt}", "model": purchase.model.split("/")[1]}
    tier = {"service_tier": "priority" if purchase.priority else "default"}
    usage = {"input_tokens": read, "output_tokens": written}
    if dialect == "chat":
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        usage = {"prompt_tokens": read, "completion_tokens": written}
        return {**named, **tier, "choices": [choice], "usage": usage}
    if dialect == "responses":
        status = "incomplete" if finish else "completed"
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"type": "message", "role": "assistant", "status": status, "content": [part]}
        ending = {"status": status, "incomplete_details": finish and {"reason": finish}}
        return {**named, **tier, **ending, "object": "response", "output": [item], "usage": usage}
    if dialect == "messages":
        content = [{"type": "text", "text": text}]
        return {
            **named,
            "type": "message",
            "content": content,
            "stop_reason": finish,
            "usage": usage,
        }
    output = {"message": {"role": "assistant", "content": [{"text": text}]}}
    usage = {"inputTokens": read, "outputTokens": written}
    return {"output": output, "stopReason": finish, "usage": usage}


def events(dialect, purchase, body):
    """Those before the one that says how the reply ended, and the rest."""
    reply, text = whole(dialect, purchase), purchase.text
    pieces = [text[at : at + 16] for at in range(0, len(text), 16)]
    if dialect == "chat":
        return _chat(reply, pieces, body.get("stream_options", {}).get("include_usage"))
    return {"responses": _responses, "messages": _messages, "converse": _converse}[dialect](
        reply, pieces
    )


def failure_event(dialect):
    """How a server that has sent its 200 says that it has failed."""
    message = "The server had an error."
    if dialect == "chat":
        return _data({"error": {"type": "server_error", "message": message}})
    if dialect == "responses":
        failed = {"status": "failed", "error": {"code": "server_error", "message": message}}
        return _event("response.failed", response={"object": "response", "output": [], **failed})
    if dialect == "messages":
        return _event("error", error={"type": "overloaded_error", "message": "Overloaded"})
    return _frame("internalServerException", "exception", message=message)


def _chat(reply, pieces, with_usage):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _data(reply | {"choices": [choice], "usage": None})

    early = [chunk({"role": "assistant"}), *(chunk({"content": piece}) for piece in pieces)]
    usage = [_data(reply | {"choices": []})] if with_usage else []
    return early, [chunk({}, reply["choices"][0]["finish_reason"]), *usage, b"data: [DONE]\n\n"]


def _responses(reply, pieces):
    begun = {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    place = {"output_index": 0, "content_index": 0}
    return [
        _event("response.created", response=reply | begun),
        *(_event("response.output_text.delta", **place, delta=piece) for piece in pieces),
        _event("response.output_item.done", output_index=0, item=reply["output"][0]),
    ], [_event(f"response.{reply['status']}", response=reply)]


def _messages(reply, pieces):
    begun = {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    usage = {"output_tokens": reply["usage"]["output_tokens"]}
    return [
        _event("message_start", message=reply | begun),
        _event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        _event("ping"),
        *(_event("content_block_delta", index=0, delta=delta) for delta in deltas),
        _event("content_block_stop", index=0),
    ], [
        _event("message_delta", delta={"stop_reason": reply["stop_reason"]}, usage=usage),
        _event("message_stop"),
    ]


def _converse(reply, pieces):
    return [
        _frame("messageStart", role="assistant"),
        *(_frame("contentBlockDelta", contentBlockIndex=0, delta={"text": p}) for p in pieces),
        _frame("contentBlockStop", contentBlockIndex=0),
    ], [
        _frame("messageStop", stopReason=reply["stopReason"]),
        _frame("metadata", usage=reply["usage"], metrics={"latencyMs": 1}),
    ]


def _data(document):
    return f"data: {json.dumps(document, ensure_ascii=False)}\n\n".encode()


def _event(name, **fields):
    return f"event: {name}\n".encode() + _data({"type": name, **fields})


def _frame(name, kind="event", **fields):
    """AWS's event stream: two lengths and their checksum, headers, a payload, a checksum of all."""
    named = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in named.items()
    )
    payload = json.dumps(fields).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
