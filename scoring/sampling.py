"""Poisson sampling: each unit is drawn on its own, so its chance of being drawn is exact.

Särndal, Swensson and Wretman, Model Assisted Survey Sampling (1992), section 3.5. The uniforms are
permanent random numbers (Ohlsson 1995): raising a chance can only add units to a sample.
"""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_BITS = 48


def uniform(seed: int, name: str) -> float:
    """A number in [0, 1) that depends on nothing but the seed and the name."""
    text = f"{seed}:{name}".encode("utf-8", "surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=_BITS // 8).digest()) / (1 << _BITS)


def spread_chances(groups: Sequence[Floats], size: float) -> list[Floats]:
    """Chances that add up to `size`, or are all 1, given each group's weights above 0.

    The groups get equal shares, as far as they have the units. Within a group, chances below 1
    are in proportion to the weights.
    """
    counts = np.array([len(weights) for weights in groups], np.float64)
    shares = _share_out(size, np.ones(len(groups)), counts)
    return [
        _share_out(share, weights, np.ones(len(weights)))
        for share, weights in zip(shares.tolist(), groups, strict=True)
    ]


def _share_out(total: float, weights: Floats, caps: Floats) -> Floats:
    """In proportion to the weights, with what is over a cap passed on to the others."""
    shares, free = caps.copy(), np.ones(len(caps), bool)
    if total >= caps.sum():
        return shares
    while free.any():
        shares[free] = (total - caps[~free].sum()) * weights[free] / weights[free].sum()
        if not (over := shares > caps).any():
            break
        shares[over] = caps[over]
        free &= ~over
    return shares
