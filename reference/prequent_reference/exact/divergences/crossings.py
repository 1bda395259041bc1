"""Total variation between a t law and a t or normal law, from where their densities cross."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from flint import arb, ctx, fmpq, fmpq_poly

from ..balls import within
from .bells import Bell, extent


def variation(first: Bell, second: Bell, goal: int) -> arb:
    """To an absolute error of about 2^-goal.

    The line is cut where the log ratio turns and near where it is 0. It is monotone on each cell,
    so its ends bound what a misplaced cut can hide.
    """
    narrow, wide = sorted((first, second), key=lambda law: law.width.mid())
    ours, theirs = narrow.seen_from(narrow.loc), wide.seen_from(narrow.loc)
    at_peaks = ours.log_peak() - theirs.log_peak()

    def log_ratio(x: arb) -> arb:
        return at_peaks - ours.fall(x) + theirs.fall(x)

    turns = _turns(ours, theirs)
    lightest = max(fmpq(1) if law.df is None else min(law.df, fmpq(1)) for law in (ours, theirs))
    end = (sum(map(abs, turns), extent(ours, theirs)) * arb(goal / lightest).exp()).upper()
    cuts = [-end]
    for low, high in pairwise([-end, *turns, end]):
        cuts += [*_crossing(log_ratio, low, high, ours.width.mid(), goal), high]

    ps, qs = (
        [high - low for low, high in pairwise([arb(0), *map(law.cdf, cuts), arb(1)])]
        for law in (ours, theirs)
    )
    seen = sum((abs(p - q) for p, q in zip(ps, qs, strict=True)), arb(0)) / 2
    hidden = ps[0].min(qs[0]) + ps[-1].min(qs[-1])
    for p, q, (left, right) in zip(ps[1:], qs[1:], pairwise(map(log_ratio, cuts)), strict=False):
        excess, shortfall = left.max(right).max(0).min(1), (-left).max(-right).max(0).min(1)
        hidden += (p * excess).abs_upper().min((q * shortfall).abs_upper())
    return seen + within(hidden)


def _turns(first: Bell, second: Bell) -> list[arb]:
    """The real roots, in order, of the cubic that is the numerator of the log ratio's slope."""

    def slope(law: Bell) -> tuple[fmpq_poly, fmpq_poly]:
        offset = fmpq_poly([-law.loc, 1])
        if law.df is None:
            return offset, fmpq_poly([law.squared_scale])
        return offset * (law.df + 1), offset * offset + law.knee

    (top, bottom), (other_top, other_bottom) = slope(first), slope(second)
    roots: list[Any] = (top * other_bottom - other_top * bottom).complex_roots()
    return sorted((root.real for root, _ in roots if root.imag == 0), key=arb.mid)


def _crossing(
    function: Callable[[arb], arb], low: arb, high: arb, unit: arb, goal: int
) -> list[arb]:
    """A point near the root of a monotone function, if there is one strictly between the ends."""
    at_low = function(low)
    if not at_low * function(high) < 0:
        return []
    # A crossing may be e^10000 widths away, so the bisection is on a logarithmic scale.
    left, right, small = (low / unit).asinh(), (high / unit).asinh(), arb(2) ** -goal
    for _ in range(2 * ctx.prec):
        middle = ((left + right) / 2).mid()
        point = (middle.sinh() * unit).mid()
        value = function(point)
        if not abs(value) > small:
            break
        left, right = (middle, right) if (value > 0) == (at_low > 0) else (left, middle)
    return [point] if low < point < high else []
