"""Kalman filters, right and faulty."""

import numpy as np

from prequent_reference.models import Floats, MultivariateNormal, StateSpace

from .numerics import LOG_2PI, root, triangle
from .specimen import NUDGE, specimens


class Kalman:
    """The covariance form with Joseph's correction, and every optional method."""

    def __init__(self, model: StateSpace) -> None:
        self.model = model
        self.mean, self.cov = model.prior_mean, model.prior_cov

    def innovation_cov(self, x: Floats) -> Floats:
        return x @ self.cov @ x.T + self.model.noise_cov

    def predict(self, x: Floats) -> MultivariateNormal:
        return MultivariateNormal(mean=x @ self.mean, cov=self.innovation_cov(x))

    def loss(self, x: Floats, y: Floats) -> float:
        cov, residual = self.innovation_cov(x), y - x @ self.mean
        distance = residual @ np.linalg.solve(cov, residual)
        return float(len(y) * LOG_2PI + np.linalg.slogdet(cov).logabsdet + distance) / 2

    def gain(self, x: Floats) -> Floats:
        return np.linalg.solve(self.innovation_cov(x), x @ self.cov).T

    def correct(self, x: Floats, y: Floats) -> None:
        gain = self.gain(x)
        keep = np.eye(self.model.dim) - gain @ x
        self.mean = self.mean + gain @ (y - x @ self.mean)
        self.cov = keep @ self.cov @ keep.T + gain @ self.model.noise_cov @ gain.T

    def advance(self) -> None:
        transition = self.model.transition
        cov = transition @ self.cov @ transition.T + self.model.process_cov
        self.mean, self.cov = transition @ self.mean, (cov + cov.T) / 2

    def update(self, x: Floats, y: Floats) -> float:
        loss = self.loss(x, y)
        self.correct(x, y)
        self.advance()
        return loss

    def update_many(self, xs: Floats, ys: Floats) -> Floats:
        return np.array([self.update(x, y) for x, y in zip(xs, ys, strict=True)])

    def posterior(self) -> MultivariateNormal:
        return MultivariateNormal(mean=self.mean, cov=self.cov)


class SquareRoot:
    """The array form: one QR corrects the factor, and another advances it."""

    def __init__(self, model: StateSpace) -> None:
        self.transition = model.transition
        self.mean, self.factor = model.prior_mean, root(model.prior_cov)
        self.process, self.noise = root(model.process_cov), root(model.noise_cov)

    def predict(self, x: Floats) -> MultivariateNormal:
        factor = np.hstack([self.noise, x @ self.factor])
        return MultivariateNormal(mean=x @ self.mean, factor=factor)

    def update(self, x: Floats, y: Floats) -> None:
        n = len(y)
        joint = np.block([[x @ self.factor, self.noise], [self.factor, np.zeros_like(x.T)]])
        lower = triangle(joint.T).T
        mean = self.mean + lower[n:, :n] @ np.linalg.solve(lower[:n, :n], y - x @ self.mean)
        self.mean = self.transition @ mean
        self.factor = triangle(np.hstack([self.transition @ lower[n:, n:], self.process]).T).T

    def posterior(self) -> MultivariateNormal:
        return MultivariateNormal(mean=self.mean, factor=self.factor)


class TransposedTransition(SquareRoot):
    """The transition matrix is transposed."""

    def __init__(self, model: StateSpace) -> None:
        super().__init__(model.replace(transition=model.transition.T))


class ProcessNudged(SquareRoot):
    """The process covariance is too large by one part in a million."""

    def __init__(self, model: StateSpace) -> None:
        super().__init__(model.replace(process_cov=model.process_cov * NUDGE))


class DiagonalNoise(SquareRoot):
    """Correlations in the observation noise are ignored."""

    def __init__(self, model: StateSpace) -> None:
        super().__init__(model.replace(noise_cov=np.diag(np.diag(model.noise_cov))))


class AdvancesFirst(Kalman):
    """The transition is also applied before the first update."""

    def __init__(self, model: StateSpace) -> None:
        super().__init__(model)
        self.advance()


class ScalarConstant(Kalman):
    """The loss counts log(2 pi) once, which is wrong only for vector observations."""

    def loss(self, x: Floats, y: Floats) -> float:
        return super().loss(x, y) - (len(y) - 1) * LOG_2PI / 2


class LikelihoodAfterUpdate(Kalman):
    """The loss that update returns is taken from the corrected state."""

    def update(self, x: Floats, y: Floats) -> float:
        self.correct(x, y)
        loss = self.loss(x, y)
        self.advance()
        return loss


class ProcessNoiseFirst(Kalman):
    """The process noise is added before the transition, and so passes through it."""

    def advance(self) -> None:
        transition = self.model.transition
        self.mean = transition @ self.mean
        self.cov = transition @ (self.cov + self.model.process_cov) @ transition.T


class BlindRoundSkipped(Kalman):
    """A zero observation matrix skips the transition as well as the correction."""

    def update(self, x: Floats, y: Floats) -> float:
        return super().update(x, y) if x.any() else self.loss(x, y)


class FrozenGain(Kalman):
    """After 20 rounds the gain is taken to have settled, though the inputs still vary."""

    rounds = 0

    def gain(self, x: Floats) -> Floats:
        self.rounds += 1
        if self.rounds <= 20:
            self.settled = super().gain(x)
        return self.settled


RIGHT = specimens(StateSpace, Kalman, SquareRoot)
FAULTY = (
    *specimens(StateSpace, TransposedTransition, ProcessNudged, DiagonalNoise, AdvancesFirst),
    *specimens(StateSpace, ScalarConstant, LikelihoodAfterUpdate, ProcessNoiseFirst),
    *specimens(StateSpace, BlindRoundSkipped, FrozenGain),
)
