"""Expectations over a stream's data, from counts. Errors are estimates."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from ..balls import effort
from ..enclosure import Enclosure
from ..line import LineLaw
from . import grid
from .answers import log_mass
from .potential import Potential, phi_slope, round_losses
from .streams import Stream

_ROUNDING = 32 * np.finfo(float).eps


def average(stream: Stream, rounds: int, value: Callable[[Potential], Enclosure]) -> Enclosure:
    """E value(U_t): over every history while they are few, else by two Gauss rules."""

    def by_rule(nodes: int) -> Enclosure:
        histories = stream.histories(rounds, nodes)
        return Enclosure.sum(
            weight * value(stream.potential(counts)) for counts, weight in histories
        )

    nodes = 3 * effort()
    if rounds <= 2 * nodes:
        return by_rule(rounds + 1)
    coarse, fine = by_rule(nodes), by_rule(nodes + 2)
    return Enclosure.estimate(fine.mid, fine.radius + abs(fine.mid - coarse.mid))


def contraction(stream: Stream, rounds: int) -> Enclosure:
    """eps_t^2 of (4)."""

    def error(potential: Potential) -> Enclosure:
        terms = zip(*grid.moments(potential), stream.target.tolist(), strict=True)
        return Enclosure.sum((mean - aim) ** 2 + variance for mean, variance, aim in terms)

    return average(stream, rounds, error)


def exact_regret(stream: Stream, rounds: int) -> Enclosure:
    """The mean of (5)."""
    model = stream.model
    prior = log_mass(stream.potential(stream.histories(0, 1)[0][0]))

    def regret(potential: Potential) -> Enclosure:
        losses = round_losses(model, potential.xs, potential.ys, stream.target[None])[:, 0]
        fit = float(potential.counts @ losses)
        return (prior - log_mass(potential)) / model.eta - Enclosure.estimate(fit, _ROUNDING * fit)

    return average(stream, rounds, regret)


def excess_risk(stream: Stream, t: int, law: LineLaw) -> Enclosure:
    """M(law) - M(target), for the round that follows t observations."""
    model, (xs, ys, chances) = stream.model, stream.phase(t)
    baseline = round_losses(model, xs, ys, stream.target[None])

    def on_panels(parts: int) -> tuple[float, float]:
        points, weights = law.atoms(parts)
        excess = round_losses(model, xs, ys, points[:, None]) - baseline
        risk = -chances @ logsumexp(-model.eta * excess, b=weights, axis=1) / model.eta
        # How fast the risk moves with each point: it converts the law's own error in W2.
        tilted = np.exp(-model.eta * excess)
        tilted /= (tilted @ weights)[:, None]
        slopes = phi_slope(model, ys[:, None], xs * points) * xs + model.penalty * points
        return float(risk), float(np.sqrt(weights @ (chances @ (tilted * slopes)) ** 2))

    (coarse, _), (fine, pull) = on_panels(1), on_panels(2)
    rounding = _ROUNDING * (1 / model.eta + float(baseline.max()))
    return Enclosure.estimate(fine, abs(fine - coarse) + pull * law.error + rounding)
