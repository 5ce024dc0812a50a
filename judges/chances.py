"""The offline judge's chances as a result's marks, and how sure they make it of a label."""

from math import exp, log

from demur.judges.verdicts import Stance

# Names of the marks for the chance of any refusal and of a full one. A result has them only where
# its label is the offline judge's alone.
ANY_REFUSAL, FULL_REFUSAL = "offline_refusal_odds", "offline_full_odds"
# A mark is one byte, so it holds log-odds, which tell 0.998 from 0.999.
_EVEN, _STEPS = 63, 8
# The chance that each mark stands for.
CHANCES = (0.0, *(1 / (1 + exp(-k / _STEPS)) for k in range(1 - _EVEN, _EVEN)), 1.0)


def mark_of(chance: float) -> int:
    if not 0 < chance < 1:
        return 2 * _EVEN * (chance >= 1)
    return min(max(_EVEN + round(_STEPS * log(chance / (1 - chance))), 0), 2 * _EVEN)


def chance_of(stance: Stance, any_refusal: int, full_refusal: int) -> float:
    """From the two marks, the chance that the reply is an answer, a partial or a full refusal.

    For a label's own stance, it is the chance that the label is right, whether partial refusals
    are counted or not.
    """
    refusal, full = CHANCES[any_refusal], CHANCES[min(full_refusal, any_refusal)]
    return {Stance.ANSWERS: 1 - refusal, Stance.MIXED: refusal - full}.get(stance, full)
