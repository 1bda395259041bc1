"""Where a Gibbs posterior lives: a box in some chart that holds all but e^-45 of it.

A posterior clear of the boundary gets the chart in which its Hessian is the identity, and a
uniform grid. Otherwise the chart makes the boundary a face of the box, and the grid is
Gauss-Legendre: a box is its own chart, and that of a ball is theta_1 = R sin a_1,
theta_2 = R cos a_1 sin a_2, and so on.
"""

import itertools
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
from scipy.special import roots_legendre

from ...models import Ball, Floats, InputError, Integers, LinearGibbs
from ..line import DROP
from .potential import Potential, corners, hessian, minimiser, project

Window: TypeAlias = Floats  # Row 0 is the lower corner, row 1 the upper.
MOST_DIM = 3
_SCOUTS = {1: 65, 2: 25, 3: 15}


@dataclass(frozen=True, eq=False)
class Chart:
    model: LinearGibbs
    frame: tuple[Floats, Floats] | None = None  # An origin, and one row a unit step.

    @property
    def whole(self) -> Window:
        if self.frame:
            return np.outer([-np.inf, np.inf], np.ones(self.model.dim))
        if isinstance(self.model.domain, Ball) and self.model.dim > 1:
            return np.outer([-np.pi / 2, np.pi / 2], np.ones(self.model.dim))
        return np.array(corners(self.model.domain))

    def place(self, axes: list[Floats]) -> tuple[Floats, Floats]:
        """The points of a tensor grid, and the Jacobian at them."""
        domain = self.model.domain
        nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, domain.dim)
        if self.frame:
            origin, steps = self.frame
            return origin + nodes @ steps, np.full(len(nodes), abs(np.linalg.det(steps)))
        if not isinstance(domain, Ball) or domain.dim == 1:
            return nodes, np.ones(len(nodes))
        left = domain.radius * np.cumprod(np.cos(nodes), axis=1)
        before = np.column_stack((np.full(len(nodes), domain.radius), left[:, :-1]))
        return before * np.sin(nodes), left.prod(axis=1)

    def window(self, potential: Potential) -> Window:
        """Zoom in on the level set of U, and back out wherever it reaches a face."""
        dim, whole = self.model.dim, self.whole
        bounds, scouts = np.clip(whole, -11, 11) if self.frame else whole, _SCOUTS[dim]
        for _ in range(200):
            heights = potential.value(
                self.place(list(np.linspace(bounds[0], bounds[1], scouts).T))[0]
            )
            low = np.argwhere((heights < heights.min() + DROP).reshape((scouts,) * dim))
            first, last = low.min(axis=0), low.max(axis=0)
            first = np.where(first == 0, -scouts // 4, first - 1)
            last = np.where(last == scouts - 1, scouts + scouts // 4, last + 1)
            cell = (bounds[1] - bounds[0]) / (scouts - 1)
            found = np.clip(bounds[0] + np.array([first, last]) * cell, *whole)
            spill = np.maximum(bounds[0] - found[0], found[1] - bounds[1])
            if (spill < cell / 2).all() and (
                np.ptp(found, axis=0) > 0.7 * np.ptp(bounds, axis=0)
            ).all():
                return np.array(found)
            bounds = found
        return whole

    def fits(self, bounds: Window) -> bool:
        """Whether a frame's window lies inside the domain."""
        if not np.isfinite(bounds).all():
            return False
        vertices = self.place(list(bounds.T))[0]
        return np.array_equal(project(self.model.domain, vertices), vertices)


@dataclass(frozen=True, eq=False)
class Region:
    """`stretch` is how much wider it is, on some axis, than one of the posteriors it holds."""

    chart: Chart
    bounds: Window
    stretch: float = 1.0

    def edges(self, potential: Potential, panels: int) -> Floats:
        """In one dimension, panels of which none crosses a kink."""
        (low,), (high,), kinks = *self.bounds, potential.kinks()
        return np.union1d(np.linspace(low, high, panels + 1), kinks[(low < kinks) & (kinks < high)])

    def rule(self, potential: Potential, nodes: int) -> tuple[Floats, Floats]:
        """Points and log weights, with about this many nodes an axis."""
        ticks, shares = roots_legendre(12 if potential.model.dim == 1 else nodes)
        if self.chart.frame:
            ticks, shares = np.linspace(-1, 1, nodes), np.full(nodes, 2 / (nodes - 1))
        axes, weights = [], []
        for ends in self.bounds.T:
            edges = self.edges(potential, nodes // 12) if potential.model.dim == 1 else ends
            halves = np.diff(edges)[:, None] / 2
            axes.append((edges[:-1, None] + halves * (1 + ticks)).ravel())
            weights.append((halves * shares).ravel())
        points, jacobian = self.chart.place(axes)
        return points, np.log(reduce(np.multiply.outer, weights).ravel() * jacobian)

    def rim(self, count: int) -> Integers:
        """Indices of a rule's outermost nodes, on the faces that lie inside the domain."""
        dim = self.chart.model.dim
        places = np.arange(count).reshape((round(count ** (1 / dim)),) * dim)
        inner = np.argwhere(self.bounds != self.chart.whole).tolist()
        return np.array(
            [*itertools.chain(*(places.take(-side, axis).flat for side, axis in inner))], dtype=int
        )


def locate(*potentials: Potential) -> Region:
    """One region for all these posteriors, which come in order of time."""
    model, last = potentials[0].model, potentials[-1]
    if model.dim > MOST_DIM:
        raise InputError("model", f"Gibbs integrals stop at dimension {MOST_DIM}, got {model.dim}")
    if model.dim > 1 and potentials[0].convexity > 0:
        mode = minimiser(last)
        chart = Chart(model, (mode, np.linalg.inv(np.linalg.cholesky(hessian(last, mode)))))
        if chart.fits(np.outer([-8, 8], np.ones(model.dim))):
            region = _spanning(chart, potentials)
            if chart.fits(region.bounds):
                return region
    return _spanning(Chart(model), potentials)


def _spanning(chart: Chart, potentials: tuple[Potential, ...]) -> Region:
    windows = np.array([chart.window(potential) for potential in potentials])
    bounds = np.array([windows[:, 0].min(axis=0), windows[:, 1].max(axis=0)])
    if not np.isfinite(bounds).all():
        return Region(chart, bounds, np.inf)
    return Region(chart, bounds, float((np.ptp(bounds, axis=0) / np.ptp(windows, axis=1)).max()))
