"""Particle and ensemble filters, right and faulty. They are held to convergence."""

import numpy as np

from prequent_reference.models import Draws, MultivariateNormal, StateSpace

from .specimen import specimens


class Bootstrap:
    """The bootstrap filter, with multinomial resampling in every round."""

    def __init__(self, model, particles, seed):
        self.model, self.size, self.random = model, particles, np.random.default_rng(seed)
        self.points = model.prior_mean + self.noise(model.prior_cov)

    def noise(self, cov):
        return self.random.standard_normal((self.size, len(cov))) @ np.linalg.cholesky(cov).T

    def predict(self, x):
        seen = self.points @ x.T
        return MultivariateNormal(seen.mean(axis=0), np.cov(seen.T) + self.model.noise_cov)

    def log_likelihoods(self, x, y):
        root = np.linalg.cholesky(self.model.noise_cov)
        misses = (y - self.points @ x.T) @ np.linalg.inv(root).T
        constant = np.log(root.diagonal()).sum() + len(y) * np.log(2 * np.pi) / 2
        return -np.einsum("ij,ij->i", misses, misses) / 2 - constant

    def copies(self, weights):
        return self.random.multinomial(self.size, weights)

    def moved(self, points):
        return points @ self.model.transition.T + self.noise(self.model.process_cov)

    def update(self, x, y):
        logs = self.log_likelihoods(x, y)
        weights = np.exp(logs - logs.max())
        self.points = self.moved(
            np.repeat(self.points, self.copies(weights / weights.sum()), axis=0)
        )
        return -np.log(weights.mean()) - logs.max()

    def posterior(self):
        return Draws(self.points)


class Systematic(Bootstrap):
    """Resampling uses one uniform number for all the particles."""

    def offset(self):
        return self.random.random()

    def copies(self, weights):
        ends = np.minimum(np.floor(self.size * np.cumsum(weights) + self.offset()), self.size)
        return np.diff(np.r_[0, ends[:-1], self.size]).astype(int)


class FullyAdapted(Bootstrap):
    """Each particle is a mean with the process noise about it, so it is corrected exactly."""

    def __init__(self, model, particles, seed):
        super().__init__(model, particles, seed)
        self.points, self.cov = np.tile(model.prior_mean, (particles, 1)), model.prior_cov

    def predict(self, x):
        law = super().predict(x)
        return law.replace(cov=law.cov + x @ self.cov @ x.T)

    def update(self, x, y):
        precision = np.linalg.inv(x @ self.cov @ x.T + self.model.noise_cov)
        gain, misses = self.cov @ x.T @ precision, y - self.points @ x.T
        logs = -np.einsum("ij,ij->i", misses @ precision, misses) / 2
        weights = np.exp(logs - logs.max())
        means = np.repeat(
            self.points + misses @ gain.T, self.copies(weights / weights.sum()), axis=0
        )
        self.points = (means + self.noise(self.cov - gain @ x @ self.cov)) @ self.model.transition.T
        self.cov = self.model.process_cov

    def posterior(self):
        return MultivariateNormal(self.points.mean(axis=0), np.cov(self.points.T) + self.cov)


class Ensemble(Bootstrap):
    """The ensemble Kalman filter, with perturbed observations."""

    def perturbed(self, y):
        return y + self.noise(self.model.noise_cov)

    def update(self, x, y):
        cov = np.atleast_2d(np.cov(self.points.T))
        gain = np.linalg.solve(x @ cov @ x.T + self.model.noise_cov, x @ cov).T
        self.points = self.moved(self.points + (self.perturbed(y) - self.points @ x.T) @ gain.T)


class SlightlyBiased(Bootstrap):
    """Every predicted mean is too high by 0.02 of its sd."""

    def predict(self, x):
        law = super().predict(x)
        return law.replace(mean=law.mean + 0.02 * np.sqrt(law.cov.diagonal()))


class Tempered(Bootstrap):
    """The weights are the likelihoods to the power 0.9."""

    def copies(self, weights):
        return super().copies(weights**0.9 / (weights**0.9).sum())


class Roughened(Bootstrap):
    """The particles get a jitter that does not shrink as there are more of them."""

    def moved(self, points):
        return super().moved(points + 0.15 * self.noise(np.atleast_2d(np.cov(points.T))))


class KeepsTheBest(Bootstrap):
    """The lightest tenth of the particles is dropped before resampling."""

    def copies(self, weights):
        weights = np.where(weights > np.quantile(weights, 0.1), weights, 1e-300)
        return super().copies(weights / weights.sum())


class SizeIgnored(Bootstrap):
    """It always has 500 particles."""

    def __init__(self, model, particles, seed):
        super().__init__(model, 500, seed)


class Unperturbed(Ensemble):
    """Every member sees the same observation, so the ensemble is too narrow."""

    def perturbed(self, y):
        return y


class Inflated(Ensemble):
    """The ensemble's spread is inflated by 3% in each round."""

    def moved(self, points):
        return super().moved(points + 0.03 * (points - points.mean(axis=0)))


RIGHT = specimens(StateSpace, Bootstrap, Systematic, FullyAdapted, Ensemble, converges="particles")
FAULTY = (
    *specimens(
        StateSpace, SlightlyBiased, Tempered, Roughened, KeepsTheBest, converges="particles"
    ),
    *specimens(StateSpace, SizeIgnored, Unperturbed, Inflated, converges="particles"),
)
