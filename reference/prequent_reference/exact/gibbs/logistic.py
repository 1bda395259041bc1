"""Certified Gibbs integrals for the logistic loss, which is analytic in a strip.

Ball arithmetic overestimates a sum of many losses badly on a wide ball, so there the integrand is
bounded by hand. Convexity bounds U from below on the real part. An imaginary part b of a score
raises |exp(-phi)| by at most 1 / cos(b / 2), which is under exp(b^2 / 6) for |b| <= 2.
"""

import math

from flint import acb, arb

from ..balls import disc, dot, integrate, square, total
from .potential import Potential
from .quadratic import is_wide

_PIECES = 8


class LogisticDensity:
    """exp(-U) at theta = (s, v); in one dimension s is 0."""

    def __init__(self, potential: Potential, error: arb) -> None:
        model = potential.model
        signed = (potential.xs * potential.ys[:, None]).tolist()
        self.rows = [[arb(0), *map(arb, x)][-2:] for x in signed]
        self.weights = [arb(model.eta) * count for count in potential.counts.tolist()]
        self.convexity = model.prior_precision + model.penalty * total(self.weights)
        self.error = error

    def inner(self, s: acb, low: acb, high: acb, power: int) -> acb:
        if is_wide(s):
            cuts = [low + (high - low) * k / _PIECES for k in range(_PIECES + 1)]
            pieces = (cuts[k].union(cuts[k + 1]) for k in range(_PIECES))
            mean = total(self._bound(s, v) * v.abs_upper() ** power for v in pieces) / _PIECES
            return disc(mean * (high - low).abs_upper())
        offsets = [(-x * s.real, -y) for x, y in self.rows]
        ridge = self.convexity * square(s.real) / 2

        def integrand(v: acb, _: bool) -> acb:
            if is_wide(v):
                return disc(self._bound(s, v) * v.abs_upper() ** power)
            at = v.real
            fit = dot(self.weights, [(a + b * at).exp().log1p() for a, b in offsets])
            density = (-fit - ridge - self.convexity * at * at / 2).exp()
            return acb(math.prod([at] * power, start=density))

        return acb(integrate(integrand, low.real, high.real, self.error))

    def _bound(self, s: acb, v: acb) -> arb:
        centre = [s.real.mid(), v.real.mid()]
        heights = [s.imag.abs_upper(), v.imag.abs_upper()]
        value = self.convexity * (dot(centre, centre) - dot(heights, heights)) / 2
        gradient = [self.convexity * part for part in centre]
        for row, weight in zip(self.rows, self.weights, strict=True):
            height = dot([abs(entry) for entry in row], heights)
            if not height <= 2:
                return arb.pos_inf()
            odds = (-dot(row, centre)).exp()
            value += weight * (odds.log1p() - height * height / 6)
            pull = weight * odds / (1 + odds)
            gradient = [part - pull * entry for part, entry in zip(gradient, row, strict=True)]
        slack = dot([abs(part) for part in gradient], [s.real.rad(), v.real.rad()])
        return (slack - value).exp().abs_upper()
