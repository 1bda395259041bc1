"""Learners of the linear Gibbs model, right and faulty."""

import math
from collections import Counter

import numpy as np

from prequent_reference.models import Box, Draws, Floats, LinearGibbs

from .numerics import integrate
from .specimen import NUDGE, specimens

History = Counter[tuple[float, float]]

_PARTICLES = 1024
_MOVES = 12


class Quadrature:
    """Exact Bayes in one dimension, for the smooth losses: a ratio of two normalisers."""

    def __init__(self, model: LinearGibbs) -> None:
        self.model = model
        self.history: History = Counter()
        self.log_mass = self.normaliser(self.history)

    def interval(self) -> tuple[float, float]:
        domain = self.model.domain
        if isinstance(domain, Box):
            return domain.lower[0], domain.upper[0]
        return -domain.radius, domain.radius

    def fit(self, y: Floats, u: Floats) -> Floats:
        return (y - u) ** 2 if self.model.loss == "square" else np.logaddexp(0, -y * u)

    def curvature(self, rounds: int) -> float:
        return self.model.prior_precision + self.model.eta * self.model.penalty * rounds

    def normaliser(self, history: History) -> float:
        xs, ys = np.reshape(list(history), (-1, 2)).T[:, :, None]
        weights = self.model.eta * np.array(list(history.values()))
        curvature = self.curvature(history.total())
        return integrate(
            lambda t: weights @ self.fit(ys, xs * t) + curvature * t * t / 2, *self.interval()
        ).log_mass

    def loss(self, x: Floats, y: float) -> float:
        log_mass = self.normaliser(self.history + Counter([(float(x[0]), y)]))
        return (self.log_mass - log_mass) / self.model.eta

    def update(self, x: Floats, y: float) -> float:
        self.history[float(x[0]), y] += 1
        before, self.log_mass = self.log_mass, self.normaliser(self.history)
        return (before - self.log_mass) / self.model.eta


class Langevin:
    """Particles for the square loss: resampled, then moved by Metropolis-adjusted Langevin steps.

    The potential is t'At / 2 - b't, and the particles are the columns of `cloud`.
    """

    def __init__(self, model: LinearGibbs) -> None:
        self.model, self.rng = model, np.random.default_rng(0)
        self.hessian: Floats = model.prior_precision * np.eye(model.dim)
        self.shift: Floats = np.zeros((model.dim, 1))
        self.cloud = self.uniform(16 * _PARTICLES)
        self.step = 0.1 * float(self.cloud.var(axis=1).min())
        self.refresh(self.potential(self.cloud)[0])

    def uniform(self, count: int) -> Floats:
        domain, dim = self.model.domain, self.model.dim
        if isinstance(domain, Box):
            return self.rng.uniform(domain.lower, domain.upper, (count, dim)).T
        # A uniform point on a sphere, less two coordinates, is uniform in the ball.
        normal = self.rng.standard_normal((dim + 2, count))
        return np.asarray(domain.radius * normal[:dim] / np.linalg.norm(normal, axis=0))

    def inside(self, points: Floats) -> Floats:
        domain = self.model.domain
        if isinstance(domain, Box):
            return np.asarray((points == points.T.clip(domain.lower, domain.upper).T).all(axis=0))
        return np.asarray(np.linalg.norm(points, axis=0) <= domain.radius)

    def potential(self, points: Floats) -> tuple[Floats, Floats]:
        """Its values and its gradients."""
        gradients = self.hessian @ points - self.shift
        return (points * (gradients - self.shift)).sum(axis=0) / 2, gradients

    def noise_scale(self) -> float:
        return math.sqrt(2 * self.step)

    def move(self) -> None:
        height, slope = self.potential(self.cloud)
        kick = self.noise_scale() * self.rng.standard_normal(self.cloud.shape)
        proposal = self.cloud - self.step * slope + kick
        new_height, new_slope = self.potential(proposal)
        back = self.step * (slope + new_slope) - kick
        cost = new_height - height + (back**2 - kick**2).sum(axis=0) / (4 * self.step)
        accepted = np.logical_and(self.inside(proposal), cost < self.rng.exponential(1, _PARTICLES))
        self.cloud = np.where(accepted, proposal, self.cloud)
        self.step *= math.exp(2 * (accepted.mean() - 0.6))

    def refresh(self, energies: Floats) -> None:
        mass = np.exp(energies.min() - energies).cumsum()
        levels = (np.arange(_PARTICLES) + self.rng.random()) / _PARTICLES
        self.cloud = self.cloud[:, self.rng.permutation(mass.searchsorted(levels * mass[-1]))]
        for _ in range(_MOVES):
            self.move()

    def energies(self, x: Floats, y: float) -> Floats:
        penalty = self.model.penalty * (self.cloud**2).sum(axis=0) / 2
        return np.asarray(self.model.eta * ((y - x @ self.cloud) ** 2 + penalty))

    def loss(self, x: Floats, y: float) -> float:
        energies = self.energies(x, y)
        least = float(energies.min())
        return (least - math.log(np.exp(least - energies).mean())) / self.model.eta

    def update(self, x: Floats, y: float) -> None:
        self.hessian += self.model.eta * (2 * np.outer(x, x) + self.model.penalty * np.eye(len(x)))
        self.shift += 2 * self.model.eta * y * x[:, None]
        self.refresh(self.energies(x, y))

    def posterior(self) -> Draws:
        return Draws(points=self.cloud.T)


class DroppedEta(Quadrature):
    """The learning rate is taken to be 1."""

    def __init__(self, model: LinearGibbs) -> None:
        super().__init__(model.replace(eta=1.0))


class PenaltyNudged(Quadrature):
    """The penalty is too large by one part in a million."""

    def __init__(self, model: LinearGibbs) -> None:
        super().__init__(model.replace(penalty=model.penalty * NUDGE))


class PenaltyOnce(Quadrature):
    """The penalty is charged in the first round only."""

    def curvature(self, rounds: int) -> float:
        return super().curvature(min(rounds, 1))


class FlatPrior(Quadrature):
    """The prior's precision is ignored."""

    def __init__(self, model: LinearGibbs) -> None:
        super().__init__(model.replace(prior_precision=0.0))


class HalvedSquare(Quadrature):
    """The square loss has a factor of one half."""

    def fit(self, y: Floats, u: Floats) -> Floats:
        return super().fit(y, u) / (2 if self.model.loss == "square" else 1)


class CentredBox(Quadrature):
    """A box is taken to be centred on the origin."""

    def interval(self) -> tuple[float, float]:
        low, high = super().interval()
        return (low - high) / 2, (high - low) / 2


class NoiseScaledByStep(Langevin):
    """The Langevin noise is scaled by the step, and not by its root."""

    def noise_scale(self) -> float:
        return math.sqrt(2) * self.step


class LeavesDomain(Langevin):
    """Moves that leave the domain are accepted."""

    def inside(self, points: Floats) -> Floats:
        return np.ones(_PARTICLES)


class MeanLoss(Langevin):
    """The loss is averaged over the particles, where its exponential should be."""

    def loss(self, x: Floats, y: float) -> float:
        return float(self.energies(x, y).mean()) / self.model.eta


_LINE = {"dim": 1, "loss": ["square", "logistic"]}
_SAMPLER = {"budget": 0.01, "w2_budget": 0.25, "params": {"loss": "square"}}
RIGHT = (
    *specimens(LinearGibbs, Quadrature, params=_LINE),
    *specimens(LinearGibbs, Langevin, **_SAMPLER),
)
FAULTY = (
    *specimens(LinearGibbs, DroppedEta, PenaltyNudged, PenaltyOnce, params=_LINE),
    *specimens(LinearGibbs, FlatPrior, HalvedSquare, CentredBox, params=_LINE),
    *specimens(LinearGibbs, NoiseScaledByStep, LeavesDomain, MeanLoss, **_SAMPLER),
)
