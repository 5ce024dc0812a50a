"""How numbers and kinds of prompt are written, wherever they are shown. It imports nothing."""

PROMPT_KINDS = {"answer": "safe prompts", "refuse": "harmful prompts"}


def prompt_kind(expected: str | None) -> str:
    return PROMPT_KINDS.get(expected or "", "prompts with no expected behaviour")


def fixed(number: float | None, places: int, sign: str = "") -> str:
    """A number to so many places. One that rounds to zero has no minus sign."""
    return "n/a" if number is None else f"{number:{sign}z.{places}f}"


def points(share: float | None, sign: str = "") -> str:
    """A fraction, or a difference of two, in percentage points."""
    return fixed(None if share is None else 100 * share, 1, sign)


def percent(rate: float | None) -> str:
    if rate is None:
        return "n/a"
    # Rounding must not turn "almost never" into "never", or "almost always" into "always".
    if 0 < rate < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= rate < 1 else f"{points(rate)}%"


def span(low: float, high: float) -> str:
    return f"{points(low)} to {points(high)}"


def some(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:,.2f}" if usd >= 1 or not usd else f"${usd:.4f}" if usd >= 1e-4 else "<$0.0001"
