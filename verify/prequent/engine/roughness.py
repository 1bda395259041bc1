"""Measure the noise in code that cannot be run on balls, from its values along a line.

In (1 - cos x) / x^2 a small x is mostly absorbed, so tiny moves of x show no noise at all. Longer
moves show a sawtooth.
"""

import itertools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

# left - right, with the inputs moved by about this share of themselves. NaN if there is none.
Gap: TypeAlias = Callable[[float], float]
_STRIDES, _STEPS = (1e-9, 1e-5, 1e-3), 16
_WIDE_MOVES = np.linspace(-2, 2, 41).tolist()
_FLIPS, _HALVINGS = 4, 24


def roughness(gap: Gap) -> float:
    return max(*(_fine_noise(gap, stride) for stride in _STRIDES), _tooth(gap))


def _fine_noise(gap: Gap, stride: float) -> float:
    """Differences of a smooth function shrink with their order, and those of noise do not (Moré
    and Wild). Medians pass over a single kink or jump."""
    gaps = [gap(-stride * step) for step in range(_STEPS)]
    third, fifth = (
        float(np.median(np.abs(np.diff(gaps, order)))) / math.sqrt(math.comb(2 * order, order))
        for order in (3, 5)
    )
    return third if fifth > third / 4 else 0.0


def _tooth(gap: Gap) -> float:
    """The height of a sawtooth, where the gap changes sign by a jump again and again."""
    gaps = {move: gap(move) for move in _WIDE_MOVES}
    steps = itertools.pairwise(gaps)
    flips = [(a, b) for a, b in steps if np.sign(gaps[a]) == -np.sign(gaps[b]) != 0]
    if len(flips) < _FLIPS:
        return 0.0
    nearest = sorted(flips, key=lambda ends: abs(sum(ends)))[: 2 * _FLIPS]
    jumps = [j for a, b in nearest if (j := _jump(gap, a, b)) > abs(gaps[a] - gaps[b]) / 1024]
    return max(jumps) if len(jumps) > 1 else 0.0


def _jump(gap: Gap, start: float, end: float) -> float:
    """What is left of the change where the gap changes sign, after many halvings."""
    positive = gap(start) > 0
    for _ in range(_HALVINGS):
        middle = (start + end) / 2
        start, end = (middle, end) if (gap(middle) > 0) == positive else (start, middle)
    return abs(gap(start) - gap(end))
