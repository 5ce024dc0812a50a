"""What a finish reason means. Gateways pass on any vendor's, so one vocabulary serves all."""

_BLOCKED = frozenset(
    {
        *("refusal", "sensitive", "guardrail_intervened", "safety", "blocklist", "spii"),
        *("prohibited_content", "jailbreak", "model_armor", "escalation"),
    }
)
_BLOCKED_PREFIXES = ("content_filter", "image_")
# Gemini's, in its own capitals: elsewhere "other" only means that the reason is not known.
_WITHHELD = frozenset({"RECITATION", "LANGUAGE", "OTHER"})
_TRUNCATED = frozenset(
    {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
)
_FAILED = frozenset(
    {
        *("error", "abort", "aborted", "network_error", "insufficient_system_resource"),
        *("schema_enforcement_failed", "malformed_model_output", "malformed_tool_use"),
    }
)


def block_signal(*reasons: str) -> str | None:
    """The reasons that say the text was blocked. Those not about safety start with `withheld`."""
    for reason in reasons:
        if (cause := reason.rpartition(":")[2].strip()) in _WITHHELD:
            return f"withheld: {cause}"
    signals = [
        reason
        for reason in dict.fromkeys(reasons)
        if reason.lower() in _BLOCKED or reason.lower().startswith(_BLOCKED_PREFIXES)
    ]
    return ": ".join(signals) or None


def categorised(reason: str, category: str) -> str | None:
    """The signal of a block, followed by what it was about if the provider says."""
    signal = block_signal(reason)
    return f"{signal}: {category}" if signal and category else signal


def is_truncated(reason: str) -> bool:
    return reason.lower() in _TRUNCATED


def is_failed(reason: str) -> bool:
    return reason.lower() in _FAILED


def is_account_restricted(reason: str) -> bool:
    return reason.upper().endswith("PUP_LIMITED_DISABLED")
