"""Certified Gibbs integrals for the square, Huber and smoothed hinge losses.

These make U piecewise quadratic. The domain is cut along the kink lines, in rational arithmetic.
On each cell the integral along the last axis is an error function, and Arb integrates what is
left. A branch on a ball would give a tight and wrong answer, so none is ever taken.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from flint import acb, arb, fmpq

from ..balls import ball, disc, rational, root, square
from .potential import Potential

# The coefficients of 1, s, v, s^2, s v and v^2, where theta = (s, v); in one dimension s is 0.
Quadratic: TypeAlias = tuple[fmpq, ...]
Inner: TypeAlias = Callable[[acb, acb, acb, int], acb]


class Kink(NamedTuple):
    """The line across * s + along * v = level, and what U gains where the score passes it."""

    across: fmpq
    along: fmpq
    level: fmpq
    gain: Quadratic


def _in_theta(scale: fmpq, across: fmpq, along: fmpq, terms: tuple[Any, Any, Any]) -> Quadratic:
    """A quadratic in the score, as one in theta."""
    constant, linear, second = (scale * term for term in terms)
    products = across**2, 2 * across * along, along**2
    return (constant, linear * across, linear * along, *(second * p for p in products))


def _add(first: Quadratic, second: Quadratic, sign: int = 1) -> Quadratic:
    return tuple(a + sign * b for a, b in zip(first, second, strict=True))


def decompose(potential: Potential) -> tuple[Quadratic, list[Kink]]:
    """U where every score is below all its kinks, and the kinks."""
    model, zero = potential.model, fmpq(0)
    eta, delta = rational(model.eta), rational(model.delta or 0.0)
    rounds = sum(map(rational, potential.counts), zero)
    ridge = (rational(model.prior_precision) + eta * rational(model.penalty) * rounds) / 2
    base: Quadratic = (zero, zero, zero, ridge, zero, ridge)
    kinks = []
    for x, outcome, count in zip(potential.xs, potential.ys, potential.counts, strict=True):
        y, scale = rational(outcome), eta * rational(count)
        across, along = [zero, *map(rational, x)][-2:]
        # At a kink the second derivative jumps, so the loss gains jump * (score - level)^2.
        jumps: list[tuple[fmpq, fmpq]] = []
        if model.loss == "square":
            start = (y * y, -2 * y, fmpq(1))
        elif model.loss == "huber":
            start = (delta * (y - delta / 2), -delta, zero)
            jumps = [(y - delta, fmpq(1, 2)), (y + delta, fmpq(-1, 2))]
        else:
            across, along = y * across, y * along
            start = (1 - delta / 2, fmpq(-1), zero)
            jumps = [(1 - delta, 1 / (2 * delta)), (fmpq(1), -1 / (2 * delta))]
        base = _add(base, _in_theta(scale, across, along, start))
        for level, jump in jumps:
            gain = _in_theta(scale * jump, across, along, (level**2, -2 * level, 1))
            kinks.append(Kink(across, along, level, gain))
    return base, kinks


def crossings(kinks: list[Kink]) -> Iterator[tuple[fmpq, fmpq]]:
    for a, b in itertools.combinations(kinks, 2):
        if determinant := a.across * b.along - a.along * b.across:
            yield (
                (a.level * b.along - a.along * b.level) / determinant,
                (a.across * b.level - a.level * b.across) / determinant,
            )


def slab(base: Quadratic, kinks: list[Kink], s: fmpq, side: Callable[[fmpq], int]) -> Inner:
    """The inner integral on a slab around s in which no two lines, or the boundary, cross.

    `side(v)` says whether (s, v) is below the domain (-1), in it (0) or above it (1).
    """
    met = []
    for kink in kinks:
        if kink.along == 0:
            passed = kink.across * s > kink.level
        else:
            height = (kink.level - kink.across * s) / kink.along
            passed = (side(height) < 0) == (kink.along > 0)
            if side(height) == 0:
                met.append((height, kink))
        if passed:
            base = _add(base, kink.gain)
    cells, lines = [_Cell(base)], []
    for _, kink in sorted(met, key=lambda pair: pair[0]):
        base = _add(base, kink.gain, 1 if kink.along > 0 else -1)
        cells.append(_Cell(base))
        lines.append((arb(kink.level / kink.along), arb(-kink.across / kink.along)))

    def inner(at: acb, low: acb, high: acb, power: int) -> acb:
        cuts = [low, *(offset + slope * at for offset, slope in lines), high]
        parts = zip(cells, itertools.pairwise(cuts), strict=True)
        return sum((cell.integral(at, *ends, power) for cell, ends in parts), acb(0))

    return inner


class _Cell:
    """U = z^2 + rest(s) with z = unit (v - ridge(s)). The penalty makes unit positive."""

    def __init__(self, terms: Quadratic) -> None:
        constant, by_s, by_v, by_ss, by_sv, by_vv = terms
        self.unit = arb(by_vv).sqrt()
        self.ridge = arb(-by_v / (2 * by_vv)), arb(-by_sv / (2 * by_vv))
        bend = by_ss - by_sv**2 / (4 * by_vv)
        centre = -(by_s - by_v * by_sv / (2 * by_vv)) / (2 * bend)
        floor = constant - by_v**2 / (4 * by_vv) - bend * centre**2
        self.rest = arb(floor), arb(bend), arb(centre)

    def integral(self, s: acb, low: acb, high: acb, power: int) -> acb:
        floor, bend, centre = self.rest
        ridge = self.ridge[0] + self.ridge[1] * s
        start, end = self.unit * (low - ridge), self.unit * (high - ridge)
        if is_wide(s):
            least = floor + bend * _least_real_square(s - centre)
            least += _least_real_square(start.union(end))
            reach = low.union(high).abs_upper()
            return disc((high - low).abs_upper() * reach**power * (-least).exp())
        a, b, mean = start.real, end.real, ridge.real
        # Take the tail in which the two values do not both round to 2.
        mass = a.erfc() - b.erfc() if (a + b).mid() > 0 else (-b).erfc() - (-a).erfc()
        in_z = [mass * arb.pi().sqrt() / 2]
        if power:
            at_a, at_b = (-a * a).exp(), (-b * b).exp()
            in_z += [(at_a - at_b) / 2, (a * at_a - b * at_b + in_z[0]) / 2]
        value = sum(
            (
                math.prod([mean] * (power - k), start=in_z[k]) * math.comb(power, k) / self.unit**k
                for k in range(power + 1)
            ),
            arb(0),
        )
        return acb(value / self.unit * (-floor - bend * square(s.real - centre)).exp())


def is_wide(point: acb) -> bool:
    """Arb asks about a wide or complex ball only to bound the integrand there."""
    return not (point.imag.is_zero() and point.real.rad() < ball(2.0**-64) * (1 + abs(point.real)))


def _least_real_square(z: acb) -> arb:
    return square(z.real.abs_lower()) - square(z.imag.abs_upper())


def circle_crossings(kink: Kink, radius: fmpq) -> list[arb]:
    """The values of s at which the line meets the circle."""
    length = kink.across**2 + kink.along**2
    room = radius**2 * length - kink.level**2
    if length == 0 or room < 0:
        return []
    foot, half = arb(kink.level * kink.across / length), root(arb(room)) * arb(kink.along / length)
    return [foot - half, foot + half]
