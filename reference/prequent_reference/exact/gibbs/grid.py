"""Gibbs posteriors on Gauss-Legendre grids that follow them. Errors are estimates.

A window is a box in chart coordinates that holds all but e^-45 of the posterior. The chart of a
box is the box. That of a ball is theta_1 = R sin a_1, theta_2 = R cos a_1 sin a_2, and so on, so
the boundary is a face of the window there too.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import TypeAlias

import numpy as np
from scipy.special import logsumexp, roots_legendre

from ...models import Ball, Floats, InputError, LinearGibbs
from ..balls import effort
from ..enclosure import Enclosure
from ..line import DROP, PANELS, LineLaw
from .potential import Potential, corners, round_losses

Window: TypeAlias = Floats  # Row 0 is the lower corner, row 1 the upper.
MOST_DIM = 3
# Nodes an axis, tried in turn until two rules agree. Kinks stop that, past one dimension.
_LADDER = {1: (48, 72, 144, 576), 2: (32, 44, 64, 96, 160), 3: (20, 28, 40)}
_SCOUTS = {1: 65, 2: 25, 3: 15}
_AGREEMENT = {1: 1e-12, 2: 1e-10, 3: 1e-6}
_ROUNDING = 32 * np.finfo(float).eps
_CHUNK = 1 << 18


def _chart(model: LinearGibbs) -> Window:
    if model.dim > MOST_DIM:
        raise InputError("model", f"Gibbs integrals stop at dimension {MOST_DIM}, got {model.dim}")
    if isinstance(model.domain, Ball) and model.dim > 1:
        return np.outer([-np.pi / 2, np.pi / 2], np.ones(model.dim))
    return np.array(corners(model.domain))


def _place(model: LinearGibbs, axes: list[Floats]) -> tuple[Floats, Floats]:
    """The points of a tensor grid in the chart, and the chart's Jacobian at them."""
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, model.dim)
    if not isinstance(model.domain, Ball) or model.dim == 1:
        return nodes, np.ones(len(nodes))
    left = model.domain.radius * np.cumprod(np.cos(nodes), axis=1)
    before = np.column_stack((np.full(len(nodes), model.domain.radius), left[:, :-1]))
    return before * np.sin(nodes), left.prod(axis=1)


def window(potential: Potential) -> Window:
    """Zoom in on the level set of U, and back out wherever it reaches a face."""
    model = potential.model
    whole = bounds = _chart(model)
    scouts = _SCOUTS[model.dim]
    for _ in range(200):
        heights = potential.value(_place(model, list(np.linspace(*bounds, scouts).T))[0])
        low = np.argwhere((heights < heights.min() + DROP).reshape((scouts,) * model.dim))
        first, last = low.min(axis=0), low.max(axis=0)
        first = np.where(first == 0, -scouts // 4, first - 1)
        last = np.where(last == scouts - 1, scouts + scouts // 4, last + 1)
        cell = (bounds[1] - bounds[0]) / (scouts - 1)
        found = np.clip(bounds[0] + np.array([first, last]) * cell, *whole)
        inside = (found[0] >= bounds[0] - cell / 2).all() and (found[1] <= bounds[1] + cell / 2).all()
        if inside and (found[1] - found[0] > 0.7 * (bounds[1] - bounds[0])).all():
            return np.array(found)
        bounds = found
    return whole


def rule(potential: Potential, bounds: Window, nodes: int) -> tuple[Floats, Floats]:
    """Points and log weights. In one dimension no panel crosses a kink of the potential."""
    model, axes, weights = potential.model, [], []
    for low, high in bounds.T:
        edges, order = np.array([low, high]), nodes
        if model.dim == 1:
            edges, order = _edges(potential, low, high, nodes // 12), 12
        ticks, shares = roots_legendre(order)
        halves = np.diff(edges)[:, None] / 2
        axes.append((edges[:-1, None] + halves * (1 + ticks)).ravel())
        weights.append((halves * shares).ravel())
    points, jacobian = _place(model, axes)
    return points, np.log(reduce(np.multiply.outer, weights).ravel() * jacobian)


def _edges(potential: Potential, low: float, high: float, panels: int) -> Floats:
    kinks = potential.kinks()
    return np.union1d(np.linspace(low, high, panels + 1), kinks[(low < kinks) & (kinks < high)])


def _converged(model: LinearGibbs, compute: Callable[[int], Floats]) -> tuple[Floats, Floats]:
    """The finest answer, and an error judged from the coarser ones."""
    answers: list[Floats] = []
    for nodes in _LADDER[model.dim]:
        answers.append(compute(nodes * effort()))
        if len(answers) > 1:
            error = np.abs(answers[-1] - answers[-2])
            if (error <= _AGREEMENT[model.dim] * np.maximum(1, np.abs(answers[-1]))).all():
                return answers[-1], error
    # Convergence is slow here, and two rules can agree by luck, so a third is heard.
    return answers[-1], np.maximum(error, np.abs(answers[-1] - answers[-3]))


def weighted_points(potential: Potential, nodes: int | None = None) -> tuple[Floats, Floats]:
    """The posterior as points and probabilities."""
    points, logs = rule(potential, window(potential), nodes or _LADDER[potential.model.dim][2])
    logs -= potential.value(points)
    return points, np.exp(logs - logsumexp(logs))


def log_integral(potential: Potential) -> Enclosure:
    """log of the integral of exp(-U) over the domain."""
    bounds = window(potential)

    def compute(nodes: int) -> Floats:
        points, logs = rule(potential, bounds, nodes)
        return np.array([logsumexp(logs - potential.value(points))])

    (value,), (error,) = _converged(potential.model, compute)
    return Enclosure.estimate(value, error + _ROUNDING * (1 + abs(value)))


def moments(potential: Potential) -> tuple[list[Enclosure], list[Enclosure]]:
    """The mean and variance along each axis."""
    bounds = window(potential)

    def compute(nodes: int) -> Floats:
        points, logs = rule(potential, bounds, nodes)
        logs -= potential.value(points)
        weights = np.exp(logs - logsumexp(logs))
        mean = weights @ points / weights.sum()
        return np.array([mean, weights @ (points - mean) ** 2 / weights.sum()])

    values, errors = _converged(potential.model, compute)
    noise = _ROUNDING * (1 + float(potential.value(values[:1])[0]))
    errors += noise * np.array([np.sqrt(values[1]), values[1]]) + _ROUNDING * np.abs(values)
    means, variances = (list(map(Enclosure.estimate, *both)) for both in zip(values, errors, strict=True))
    return means, variances


def line_law(potential: Potential) -> LineLaw:
    """A one-dimensional posterior."""
    (low,), (high,) = window(potential)
    edges = _edges(potential, low, high, PANELS)
    least = float(potential.value(edges[:, None]).min())
    # The density carries the rounding of U, which grows with the number of rounds.
    return LineLaw(
        lambda points: np.exp(least - potential.value(points[:, None])),
        edges,
        error=float(_ROUNDING * (1 + least) * (high - low) / 16),
    )


def _stages(model: LinearGibbs, xs: Floats, ys: Floats) -> Iterator[tuple[int, int, Window]]:
    """Runs of rounds over which the posterior moves and shrinks little, each with its window."""
    first, opening = 0, window(Potential.of(model, xs[:0], ys[:0]))
    while first < len(ys):
        length = min(len(ys) - first, 2 + first // 2)
        while True:
            last = first + length
            closing = window(Potential.of(model, xs[:last], ys[:last]))
            both = np.array([np.minimum(opening[0], closing[0]), np.maximum(opening[1], closing[1])])
            narrowest = np.minimum(opening[1] - opening[0], closing[1] - closing[0])
            if length == 1 or (both[1] - both[0] <= 1.6 * narrowest).all():
                break
            length //= 2
        yield first, last, both
        first, opening = last, closing


def recursive_losses(model: LinearGibbs, xs: Floats, ys: Floats) -> list[Enclosure]:
    """Each round's loss (2), by reweighting the previous posterior on a grid."""
    return [
        loss
        for first, last, bounds in _stages(model, xs, ys)
        for loss in _stage_losses(model, xs, ys, first, last, bounds)
    ]


def _stage_losses(
    model: LinearGibbs, xs: Floats, ys: Floats, first: int, last: int, bounds: Window
) -> list[Enclosure]:
    before, after = (Potential.of(model, xs[:t], ys[:t]) for t in (first, last))
    inner = bounds != _chart(model)
    escaped, height = False, 0.0

    def compute(nodes: int) -> Floats:
        nonlocal escaped, height
        points, logs = rule(after, bounds, nodes)
        rim = _rim(inner, len(points))
        logs -= before.value(points)
        height = -float(logs.max())
        weights = np.exp(logs + height)
        values, step = [], max(1, _CHUNK // len(points))
        logs += height - np.log(weights.sum())
        for start in range(first, last, step):
            rows = slice(start, min(start + step, last))
            path = logs - model.eta * np.cumsum(round_losses(model, xs[rows], ys[rows], points), 0)
            peaks = path.max(axis=1)
            escaped |= bool((path[:, rim].max(axis=1, initial=-np.inf) > peaks - 0.7 * DROP).any())
            masses = peaks + np.log(np.exp(path - peaks[:, None]).sum(axis=1))
            values.append(-np.diff(masses, prepend=0.0) / model.eta)
            logs = path[-1] - masses[-1]
        return np.concatenate(values)

    values, errors = _converged(model, compute)
    if escaped and last - first > 1:
        # The posterior left the window in mid-stage, and came back.
        middle = (first + last) // 2
        visited = window(Potential.of(model, xs[:middle], ys[:middle]))
        wider = np.array([np.minimum(bounds[0], visited[0]), np.maximum(bounds[1], visited[1])])
        halves = (first, middle), (middle, last)
        return [loss for half in halves for loss in _stage_losses(model, xs, ys, *half, wider)]
    errors += _ROUNDING * (abs(height) + 1 + model.eta * np.cumsum(np.abs(values))) / model.eta
    return list(map(Enclosure.estimate, values, errors))


def _rim(inner: Floats, count: int) -> Floats:
    """Indices of the outermost nodes, on those faces of the window that lie inside the domain."""
    dim = inner.shape[1]
    places = np.arange(count).reshape((round(count ** (1 / dim)),) * dim)
    faces = [places.take(-side, axis).ravel() for side, axis in np.argwhere(inner).tolist()]
    return np.concatenate([np.zeros(0, dtype=int), *faces])
