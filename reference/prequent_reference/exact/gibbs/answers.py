"""Losses and moments of the Gibbs posterior: certified while that is affordable."""

from flint import arb
from numpy.typing import ArrayLike

from ...models import Draws, Floats, InputError, LinearGibbs
from ..balls import ball, dot, effort, precision, refined, square, total
from ..enclosure import Enclosure
from ..line import LineLaw
from . import grid
from .certified import Integrals, log_prior_mass
from .potential import Potential

# The most distinct observations for one certified integral, by dimension. Each takes about a
# second at the limit. Square loss has a single cell, whatever the data.
_CERTIFIED_ROWS = {
    "square": {1: 100_000, 2: 100_000},
    "logistic": {1: 500, 2: 16},
    "huber": {1: 5000, 2: 12},
    "smoothed_hinge": {1: 5000, 2: 12},
}
# Per-round losses need an integral a round.
_CERTIFIED_ROUNDS = {1: 64, 2: 10}


def _is_certifiable(potential: Potential) -> bool:
    model = potential.model
    return len(potential.ys) <= _CERTIFIED_ROWS[model.loss].get(model.dim, -1)


def _certified_log_mass(potential: Potential) -> arb:
    model = potential.model
    if not potential.counts.any():
        return refined(lambda _: [log_prior_mass(model)])[0]
    powers = (0,) * model.dim
    return refined(lambda goal: [Integrals(potential, goal).integral(powers).log()])[0]


def log_mass(potential: Potential) -> Enclosure:
    """log of the integral of exp(-U). A finer grid keeps float64's rounding, so in one dimension
    a caller that has raised the effort gets a certified value."""
    if effort() > 1 and potential.model.dim == 1 and _is_certifiable(potential):
        return Enclosure.of(_certified_log_mass(potential))
    return grid.log_integral(potential)


def losses(model: LinearGibbs, xs: Floats, ys: Floats) -> list[Enclosure]:
    if len(ys) > _CERTIFIED_ROUNDS.get(model.dim, -1):
        return grid.recursive_losses(model, xs, ys)
    logs = [_certified_log_mass(Potential.of(model, xs[:t], ys[:t])) for t in range(len(ys) + 1)]
    with precision():
        return [Enclosure.of((logs[t] - logs[t + 1]) / model.eta) for t in range(len(ys))]


def total_loss(model: LinearGibbs, xs: Floats, ys: Floats) -> Enclosure:
    potential, prior = (
        Potential.of(model, xs, ys),
        _certified_log_mass(Potential.of(model, xs[:0], ys[:0])),
    )
    if not _is_certifiable(potential):
        return (Enclosure.of(prior) - grid.log_integral(potential)) / model.eta
    final = _certified_log_mass(potential)
    with precision():
        return Enclosure.of((prior - final) / model.eta)


def gibbs_moments(
    model: LinearGibbs, xs: ArrayLike, ys: ArrayLike
) -> tuple[list[Enclosure], list[Enclosure]]:
    """The posterior mean and variance along each axis."""
    potential = Potential.of(model, *model.rows(xs, ys))
    if not (len(potential.ys) and _is_certifiable(potential)):
        return grid.moments(potential)

    def compute(goal: int) -> list[arb]:
        integrals, axes = Integrals(potential, goal), range(model.dim)
        mass = integrals.integral((0,) * model.dim)
        first, second = (
            [integrals.integral(tuple(power * (k == axis) for k in axes)) / mass for axis in axes]
            for power in (1, 2)
        )
        return first + [raw - square(mean) for mean, raw in zip(first, second, strict=True)]

    values = [Enclosure.of(value) for value in refined(compute)]
    return values[: model.dim], values[model.dim :]


def gibbs_law(model: LinearGibbs, xs: ArrayLike, ys: ArrayLike) -> LineLaw:
    """A one-dimensional posterior, as a law that `wasserstein` takes."""
    if model.dim != 1:
        raise InputError("model", f"needs dimension 1, got {model.dim}")
    return grid.line_law(Potential.of(model, *model.rows(xs, ys)))


def point_loss(model: LinearGibbs, theta: list[arb], x: list[arb], y: arb) -> arb:
    """The loss (16). Minima and maxima stand in for branches, so wide balls are safe."""
    score, delta = dot(theta, x), arb(model.delta or 0)
    if model.loss == "square":
        fit = square(y - score)
    elif model.loss == "logistic":
        fit = (-y * score).exp().log1p()
    else:
        miss = abs(y - score) if model.loss == "huber" else (1 - y * score).max(arb(0))
        fit = miss.min(delta) * (miss - miss.min(delta) / 2)
        fit = fit if model.loss == "huber" else fit / delta
    return fit + model.penalty * dot(theta, theta) / 2


def point_slope(model: LinearGibbs, score: arb, y: arb) -> arb:
    """phi'(y, score)."""
    delta = arb(model.delta or 0)
    if model.loss == "square":
        return 2 * (score - y)
    if model.loss == "logistic":
        return -y / (1 + (y * score).exp())
    if model.loss == "huber":
        return (score - y).max(-delta).min(delta)
    return -y * (1 - y * score).max(arb(0)).min(delta) / delta


def mix_loss(model: LinearGibbs, draws: Draws, x: ArrayLike, y: ArrayLike) -> Enclosure:
    """The predictive loss (2) of equally weighted points."""
    (x,), (y,) = model.row(x, y)
    with precision():
        at, outcome = list(map(ball, x)), ball(y)
        points = (list(map(arb, point)) for point in draws.points.tolist())
        mass = total((-model.eta * point_loss(model, p, at, outcome)).exp() for p in points)
        return Enclosure.of(-(mass / len(draws.points)).log() / model.eta)
