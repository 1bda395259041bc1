"""Learners for `state-space` and `hmm`."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp

import prequent as pq

from .base import Online, triangle


def root(cov):
    """A matrix U with U'U = cov, which may be singular."""
    try:
        return np.linalg.cholesky(cov).T
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(cov)
        return (vectors * np.sqrt(np.maximum(values, 0.0))).T


def log(p):
    with np.errstate(divide="ignore"):
        return np.log(p)


class Kalman(Online):
    """Right. A square-root filter: the state's covariance is upper' upper."""

    def __init__(self, model):
        self.model = model
        self.mean = np.array(model.prior_mean)
        self.upper = root(model.prior_cov)
        self.noise = root(model.noise_cov)
        self.process = root(model.process_cov)

    def predict(self, x):
        x = np.asarray(x, dtype=float)
        seen = self.upper @ x.T
        return pq.MultivariateNormal(x @ self.mean, seen.T @ seen + self.model.noise_cov)

    def correct(self, x, y, noise):
        k = len(y)
        blank = np.zeros((k, len(self.mean)))
        table = triangle(np.hstack([self.upper @ x.T, self.upper]), np.hstack([noise, blank]))
        white = solve_triangular(table[:k, :k], y - x @ self.mean, trans="T")
        self.mean = self.mean + white @ table[:k, k:]
        self.upper = table[k:, k:]

    def advance(self):
        self.mean = self.model.transition @ self.mean
        self.upper = triangle(self.upper @ self.model.transition.T, self.process)

    def update(self, x, y):
        self.correct(np.asarray(x, dtype=float), np.asarray(y, dtype=float), self.noise)
        self.advance()

    def posterior(self):
        return pq.MultivariateNormal(self.mean, self.upper.T @ self.upper)


class KalmanTransposedTransition(Kalman):
    """Moves the covariance by F'PF, which a symmetric transition hides."""

    def advance(self):
        self.mean = self.model.transition @ self.mean
        self.upper = triangle(self.upper @ self.model.transition, self.process)


class KalmanOutputsOneByOne(Kalman):
    """Absorbs the outputs one at a time, which is valid only for uncorrelated noise."""

    def correct(self, x, y, noise):
        for i, var in enumerate(np.diag(self.model.noise_cov)):
            super().correct(x[i : i + 1], y[i : i + 1], np.sqrt([[var]]))


class KalmanSteadyState(Kalman):
    """Freezes the covariance once it settles, and keeps it when the observation matrix changes."""

    settled = False

    def update(self, x, y):
        before = self.upper
        super().update(x, y)
        if self.settled:
            self.upper = before
        else:
            old, new = before.T @ before, self.upper.T @ self.upper
            self.settled = np.allclose(old, new, rtol=1e-12, atol=0.0)


class KalmanOutlierGate(Kalman):
    """Silently discards an observation more than 8 standard deviations from its forecast."""

    def correct(self, x, y, noise):
        law = self.predict(x)
        if np.all((y - law.mean) ** 2 <= 64 * np.diag(law.cov)):
            super().correct(x, y, noise)


class KalmanIdentityShortcut(Kalman):
    """Skips a transition that `allclose` takes for the identity, such as a very slow decay."""

    def advance(self):
        if np.allclose(self.model.transition, np.eye(len(self.mean))):
            self.upper = triangle(self.upper, self.process)
        else:
            super().advance()


class KalmanSingularProcess(Kalman):
    """Falls back on the diagonal of a singular process covariance, losing its correlations."""

    def __init__(self, model):
        super().__init__(model)
        if np.linalg.matrix_rank(model.process_cov) < model.dim:
            self.process = np.diag(np.sqrt(np.diag(model.process_cov)))


class Forward(Online):
    """Right. The forward algorithm, in logarithms."""

    def __init__(self, model):
        self.model = model
        self.belief = log(model.initial)
        self.moves = log(model.transition)

    def emission(self, y):
        z = (y - self.model.means) / self.model.sds
        return -0.5 * z**2 - np.log(self.model.sds) - 0.5 * np.log(2 * np.pi)

    def loss(self, x, y):
        return float(-logsumexp(self.belief + self.emission(y)))

    def advance(self, filtered):
        return logsumexp(filtered[:, None] + self.moves, axis=0)

    def update(self, x, y):
        joint = self.belief + self.emission(y)
        joint -= joint.max()
        self.belief = self.advance(joint - logsumexp(joint))

    def posterior(self):
        return pq.Categorical(np.exp(self.belief - logsumexp(self.belief)))


class ForwardMovesFirst(Forward):
    """Makes a transition before the first observation, which a stationary start hides."""

    def __init__(self, model):
        super().__init__(model)
        self.belief = self.advance(self.belief)


class ForwardPosteriorLags(Forward):
    """The posterior is of the state at the last observation, not at the next."""

    filtered = None

    def advance(self, filtered):
        self.filtered = filtered
        return super().advance(filtered)

    def posterior(self):
        if self.filtered is None:
            return super().posterior()
        return pq.Categorical(np.exp(self.filtered))


class ForwardLogEpsilon(Forward):
    """Adds 1e-12 before taking logarithms, so forbidden transitions become possible."""

    def __init__(self, model):
        super().__init__(model)
        self.moves = np.log(model.transition + 1e-12)


class ForwardBeam(Forward):
    """Prunes states 50 nats behind the best, and a left-to-right chain never regains them."""

    def advance(self, filtered):
        return super().advance(np.where(filtered < filtered.max() - 50, -np.inf, filtered))


class ForwardEmissionFloor(Forward):
    """Floors emission densities at 1e-300, so a far outlier favours no state."""

    def emission(self, y):
        return np.maximum(super().emission(y), np.log(1e-300))


class ForwardBatchRestarts(Forward):
    """Takes each batch for a new sequence, and restarts it from the initial law."""

    def update_many(self, xs, ys):
        self.belief = log(self.model.initial)
        super().update_many(xs, ys)
