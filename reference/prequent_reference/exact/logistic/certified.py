"""The evidence of one block in ball arithmetic, by the trapezoid rule with a proved error.

Let f be the standard normal density times the likelihoods s(a_i.w). As |s(u + iv)| is at most
s(u) / cos(v / 2), moving one coordinate by id multiplies the integral of |f| by at most
M = exp(d^2 / 2) / prod cos(a_i d / 2). With spacing h the rule then has a relative error of at most
2 M / (exp(2 pi d / h) - 1) on each axis (Trefethen and Weideman, 2014, Theorem 5.1). The
likelihoods are below 1, so the normal law's tail bounds what lies beyond the grid.
"""

import itertools
import math

import numpy as np
from flint import arb, fmpq_mat

from ...models import Floats
from ..balls import cholesky, rational, square, total, within
from .blocks import Block

# The errors aim at exp(-this) of the evidence.
_AIM = 42.0


def are_exact(xs: Floats, blocks: list[Block]) -> bool:
    """Whether the rows lie in those subspaces exactly, and not just to rounding."""
    spans = [_rational(xs[block.spanning]) for block in blocks]
    ranks = (_rational(xs[block.rounds]).rank() == block.rank for block in blocks)
    products = (first * second.transpose() for first, second in itertools.combinations(spans, 2))
    return all(ranks) and not any(any(product.entries()) for product in products)


def _rational(rows: Floats) -> fmpq_mat:
    return fmpq_mat([[rational(entry) for entry in row] for row in rows.tolist()])


def coordinates(xs: Floats, block: Block, scales: list[arb]) -> list[list[arb]]:
    """The block's rows in an orthonormal basis of their span, each times its scale."""
    span = _rational(xs[block.spanning])
    factor = cholesky((span * span.transpose()).tolist())
    products = span * _rational(xs[block.rounds]).transpose()
    entries = factor.solve(type(factor)(products)).transpose().tolist()
    return [[entry * scale for entry in row] for row, scale in zip(entries, scales, strict=True)]


class Rule:
    """For rows whose evidence is about exp(-loss), and no less after any earlier row."""

    def __init__(self, rows: list[list[arb]], loss: float) -> None:
        self.rows, self.reach = rows, math.sqrt(2 * (_AIM + loss)) + 1
        slopes = np.abs([[float(entry) for entry in row] for row in rows])
        self.strips, self.spacings = zip(*map(_strip_and_spacing, slopes.T), strict=True)

    @property
    def work(self) -> float:
        return len(self.rows) * math.prod(2 * self.reach / spacing for spacing in self.spacings)

    def log_evidences(self) -> list[arb]:
        """After each row. On a product grid each exponential is a product over the axes."""
        ticks = [
            [arb(h) * k for k in range(-self._half(h), self._half(h) + 1)] for h in self.spacings
        ]
        normal = [
            [(-square(tick) / 2).exp() * h / (2 * arb.pi()).sqrt() for tick in axis]
            for axis, h in zip(ticks, self.spacings, strict=True)
        ]
        heights, evidences = _products(normal), []
        relative, beyond = self._relative_error(), self._beyond()
        for row in self.rows:
            odds = _products(
                [[(-a * tick).exp() for tick in axis] for a, axis in zip(row, ticks, strict=True)]
            )
            heights = [
                height / (1 + against) for height, against in zip(heights, odds, strict=True)
            ]
            evidences.append(((total(heights) + within(beyond)) / (1 + within(relative))).log())
        return evidences

    def _half(self, spacing: float) -> int:
        return math.ceil(self.reach / spacing)

    def _relative_error(self) -> arb:
        factor = arb(1)
        for axis, (strip, spacing) in enumerate(zip(self.strips, self.spacings, strict=True)):
            cosines = math.prod(((row[axis] * strip / 2).cos() for row in self.rows), start=arb(1))
            growth = (square(arb(strip)) / 2).exp() / cosines
            factor *= 1 + 2 * growth / (2 * arb.pi() * strip / spacing).expm1()
        return factor - 1

    def _beyond(self) -> arb:
        """The grid's tail on one axis is below the integral's, and its whole sum is below 2."""
        tails = total((arb(h) * self._half(h) / arb(2).sqrt()).erfc() for h in self.spacings)
        return tails * arb(2) ** (len(self.spacings) - 1)


def _products(axes: list[list[arb]]) -> list[arb]:
    result, *others = axes
    for axis in others:
        result = [first * second for first in result for second in axis]
    return result


def _strip_and_spacing(slopes: Floats) -> tuple[float, float]:
    """The strip, short of the nearest pole, that allows the widest spacing."""
    strips = min(9.0, math.pi / max(slopes.max(), 1e-9)) * np.linspace(0.05, 0.95, 19)
    growth = strips**2 / 2 - np.log(np.cos(np.outer(strips, slopes) / 2)).sum(axis=1)
    spacings = 2 * math.pi * strips / (_AIM + growth)
    return float(strips[spacings.argmax()]), float(spacings.max())
