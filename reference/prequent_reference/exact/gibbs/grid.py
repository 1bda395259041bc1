"""Gibbs posteriors on grids that follow them. Errors are estimated by refining the grid."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import logsumexp

from ...models import Floats, LinearGibbs
from ..balls import effort
from ..enclosure import Enclosure
from ..line import DROP, PANELS, LineLaw
from .potential import Potential, round_losses
from .regions import Region, locate

# Nodes an axis, tried in turn until two rules agree. Kinks stop that, past one dimension.
_LADDER = {1: (48, 72, 144, 576), 2: (28, 36, 48, 68, 100, 160), 3: (18, 23, 30, 40)}
_AGREEMENT = {1: 1e-12, 2: 1e-10, 3: 1e-5}
_ROUNDING = 32 * np.finfo(float).eps
_CHUNK = 1 << 16
_MOST_STRETCH = 1.5


def _converged(
    model: LinearGibbs, compute: Callable[[int], Floats], agreement: float = 0.0
) -> tuple[Floats, Floats]:
    """The finest answer, and an error judged from the coarser ones."""
    answers: list[Floats] = []
    agreement = max(agreement, _AGREEMENT[model.dim])
    for nodes in _LADDER[model.dim]:
        answers.append(compute(nodes * effort()))
        if len(answers) > 1:
            error = np.abs(answers[-1] - answers[-2])
            if (error <= agreement * np.maximum(1, np.abs(answers[-1]))).all():
                return answers[-1], error
    # Convergence is slow here, and two rules can agree by luck, so a third is heard.
    return answers[-1], np.maximum(error, np.abs(answers[-1] - answers[-3]))


def weighted_points(
    potential: Potential, nodes: int | None = None, region: Region | None = None
) -> tuple[Floats, Floats]:
    """The posterior as points and probabilities."""
    region = region or locate(potential)
    points, logs = region.rule(potential, nodes or _LADDER[potential.model.dim][2])
    logs -= potential.value(points)
    weights = np.exp(logs - logs.max())
    return points, weights / weights.sum()


def log_integral(potential: Potential) -> Enclosure:
    """log of the integral of exp(-U) over the domain."""
    region = locate(potential)

    def compute(nodes: int) -> Floats:
        points, logs = region.rule(potential, nodes)
        return np.array([logsumexp(logs - potential.value(points))])

    (value,), (error,) = _converged(potential.model, compute)
    return Enclosure.estimate(value, error + _ROUNDING * (1 + abs(value)))


def moments(potential: Potential) -> tuple[list[Enclosure], list[Enclosure]]:
    """The mean and variance along each axis."""
    region = locate(potential)

    def compute(nodes: int) -> Floats:
        points, weights = weighted_points(potential, nodes, region)
        mean = weights @ points
        return np.array([mean, weights @ (points - mean) ** 2])

    values, errors = _converged(potential.model, compute)
    noise = _ROUNDING * (1 + float(potential.value(values[:1])[0]))
    errors += noise * np.array([np.sqrt(values[1]), values[1]]) + _ROUNDING * np.abs(values)
    means, variances = (
        list(map(Enclosure.estimate, *both)) for both in zip(values, errors, strict=True)
    )
    return means, variances


def line_law(potential: Potential) -> LineLaw:
    """A one-dimensional posterior."""
    edges = locate(potential).edges(potential, PANELS)
    least = float(potential.value(edges[:, None]).min())
    # The density carries the rounding of U, which grows with the number of rounds.
    return LineLaw(
        lambda points: np.exp(least - potential.value(points[:, None])),
        edges,
        error=float(_ROUNDING * (1 + least) * np.ptp(edges) / 16),
    )


def recursive_losses(
    model: LinearGibbs, xs: Floats, ys: Floats, agreement: float = 0.0
) -> list[Enclosure]:
    """Each round's loss (2), by reweighting the previous posterior on a grid.

    A grid serves for a stage: a run of rounds over which the posterior moves and shrinks little.
    A larger `agreement` stops the refinement sooner.
    """

    def stages(first: int, last: int) -> Iterator[Enclosure]:
        before, after = (Potential.of(model, xs[:t], ys[:t]) for t in (first, last))
        region, single = locate(before, after), last - first == 1
        if single or region.stretch <= _MOST_STRETCH:
            stage = _Stage(region, before, after, xs[first:last], ys[first:last])
            values, errors = _converged(model, stage.losses, agreement)
            if single or not stage.escaped:
                errors += _ROUNDING * (
                    (abs(stage.height) + 1) / model.eta + np.cumsum(np.abs(values))
                )
                yield from map(Enclosure.estimate, values, errors)
                return
        yield from stages(first, (first + last) // 2)
        yield from stages((first + last) // 2, last)

    losses: list[Enclosure] = []
    while (done := len(losses)) < len(ys):
        losses += stages(done, min(len(ys), done + 2 + done // 2))
    return losses


class _Stage:
    def __init__(
        self, region: Region, before: Potential, after: Potential, xs: Floats, ys: Floats
    ) -> None:
        self.region, self.before, self.after, self.xs, self.ys = region, before, after, xs, ys
        self.escaped = False  # Whether the posterior reached the rim in mid-stage.
        self.height = 0.0

    def losses(self, nodes: int) -> Floats:
        model = self.before.model
        points, logs = self.region.rule(self.after, nodes)
        rim, step = self.region.rim(len(points)), max(1, _CHUNK // len(points))
        logs -= self.before.value(points)
        self.height = float(logsumexp(logs))
        logs -= self.height
        values = []
        for start in range(0, len(self.ys), step):
            losses = round_losses(
                model, self.xs[start : start + step], self.ys[start : start + step], points
            )
            path = logs - model.eta * np.cumsum(losses, axis=0)
            peaks = path.max(axis=1)
            self.escaped |= bool(
                (path[:, rim].max(axis=1, initial=-np.inf) > peaks - 0.7 * DROP).any()
            )
            masses = peaks + np.log(np.exp(path - peaks[:, None]).sum(axis=1))
            values.append(-np.diff(masses, prepend=0.0) / model.eta)
            logs = path[-1] - masses[-1]
        return np.concatenate(values)
