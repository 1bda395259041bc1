"""Integrals of exp(-U) times a monomial over a box or ball, with rigorous error."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
from flint import acb, arb, fmpq

from ...models import Ball, Domain, LinearGibbs
from ..balls import ball, integrate, rational, square
from . import quadratic
from .logistic import LogisticDensity
from .potential import Potential, corners
from .regions import locate


def log_prior_mass(model: LinearGibbs) -> arb:
    """log of the integral of exp(-V_0) over the domain."""
    domain, rate = model.domain, arb(model.prior_precision) / 2
    if isinstance(domain, Ball):
        shape, reach = arb(domain.dim) / 2, square(arb(domain.radius))
        if rate == 0:
            return shape * (arb.pi() * reach).log() - (shape + 1).lgamma()
        return shape * (arb.pi() / rate).log() + (rate * reach).gamma_lower(shape, 1).log()
    result = arb(0)
    for low, high in zip(domain.lower.tolist(), domain.upper.tolist(), strict=True):
        if rate == 0:
            result += (arb(high) - low).log()
        else:
            near, far = (low, high) if low + high > 0 else (-high, -low)
            mass = (rate.sqrt() * near).erfc() - (rate.sqrt() * far).erfc()
            result += (mass * (arb.pi() / rate).sqrt() / 2).log()
    return result


class Integrals:
    """`integral(powers)` is that of exp(-U) theta_1^powers[0] theta_2^powers[1]."""

    def __init__(self, potential: Potential, goal: int) -> None:
        self.potential, self.domain = potential, potential.model.domain
        # The estimate only tells Arb how hard to work; the enclosure does not rest on it.
        points, logs = locate(potential).rule(potential, 24)
        self.error = ball(float((logs - potential.value(points)).max())).exp() * arb(2) ** -goal

    def integral(self, powers: tuple[int, ...]) -> arb:
        low, high = (corner.tolist() for corner in corners(self.domain))
        if self.domain.dim == 1:
            inner = self._inner_at()(fmpq(0))
            return inner(acb(0), acb(low[0]), acb(high[0]), powers[0]).real
        return sum(self._slabs(powers), arb(0))

    def _inner_at(self) -> Callable[[fmpq], quadratic.Inner]:
        if self.potential.model.loss == "logistic":
            low, high = corners(self.domain)
            width = float(np.prod((high - low)[:-1]))
            return lambda _: LogisticDensity(self.potential, self.error / width).inner
        base, kinks = quadratic.decompose(self.potential)
        return lambda s: quadratic.slab(base, kinks, s, lambda v: _side(self.domain, s, v))

    def _slabs(self, powers: tuple[int, ...]) -> Iterator[arb]:
        domain, inner_at = self.domain, self._inner_at()
        low, high = (corner.tolist() for corner in corners(domain))

        def across(inner: quadratic.Inner, start: arb, end: arb) -> arb:
            def integrand(t: acb, _: bool) -> acb:
                # s = R sin t takes the square root out of the ball's boundary.
                if isinstance(domain, Ball):
                    s, top = domain.radius * t.sin(), domain.radius * t.cos()
                    value = inner(s, -top, top, powers[1]) * top
                else:
                    s, value = t, inner(t, acb(low[1]), acb(high[1]), powers[1])
                return math.prod([s] * powers[0], start=value)

            if isinstance(domain, Ball):
                start, end = (_angle(s, domain.radius) for s in (start, end))
            return integrate(integrand, start, end, self.error)

        for start, end in itertools.pairwise(self._breaks(arb(low[0]), arb(high[0]))):
            yield across(inner_at(((start.upper() + end.lower()) / 2).mid().fmpq()), start, end)

    def _breaks(self, first: arb, last: arb) -> list[arb]:
        """Where the cells change along s. Breaks too close to order share one ball, and Arb
        counts the width of an end point in the error, and as U is continuous that suffices."""
        points = [first, last]
        if self.potential.model.loss != "logistic":
            _, kinks = quadratic.decompose(self.potential)
            if isinstance(self.domain, Ball):
                radius = rational(self.domain.radius)
                points += [s for kink in kinks for s in quadratic.circle_crossings(kink, radius)]
            else:
                ends = self.domain.lower[1], self.domain.upper[1]
                kinks += [quadratic.Kink(fmpq(0), fmpq(1), rational(end), ()) for end in ends]
            inside = (s for s, v in quadratic.crossings(kinks) if _side(self.domain, s, v) == 0)
            points += map(arb, set(inside))
        merged: list[arb] = []
        for point in sorted(points, key=arb.lower):
            if merged and point.overlaps(merged[-1]):
                merged[-1] = merged[-1].union(point)
            elif not (point < first or point > last):
                merged.append(point)
        return merged


def _angle(s: arb, radius: float) -> arb:
    """asin(s / radius), for a ball that may reach just past the radius."""
    low, high = (s / radius).lower(), (s / radius).upper()
    return low.max(arb(-1)).min(arb(1)).asin().union(high.max(arb(-1)).min(arb(1)).asin())


def _side(domain: Domain, s: fmpq, v: fmpq) -> int:
    if isinstance(domain, Ball):
        return 0 if s * s + v * v <= rational(domain.radius) ** 2 else 1 if v > 0 else -1
    return -1 if v < rational(domain.lower[-1]) else 1 if v > rational(domain.upper[-1]) else 0
