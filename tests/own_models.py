"""Models as users would write them, each with a right learner."""

import math

import numpy as np
from scipy import stats
from scipy.special import betaln, gammaln

import prequent as pq
from prequent.spaces import Counts, Labels, Nothing, Reals


class Waits(pq.Model):
    shape: float
    rate: float

    ranges = {"shape": (0.3, 20), "rate": (0.1, 5)}
    x_space, y_space, exchangeable = Nothing(), Reals(low=0), True

    def log_evidence(self, xs, ys):
        a, b, n = self.shape, self.rate, len(ys)
        return gammaln(a + n) - gammaln(a) + a * np.log(b) - (a + n) * np.log(b + ys.sum())


class WaitsLearner:
    def __init__(self, model):
        self.a, self.b = model.shape, model.rate

    def loss(self, x, y):
        return (self.a + 1) * math.log1p(y / self.b) - math.log(self.a / self.b)

    def update(self, x, y):
        before = self.loss(x, y)
        self.a, self.b = self.a + 1, self.b + y
        return before

    def update_many(self, xs, ys):
        return [self.update(x, y) for x, y in zip(xs, ys, strict=True)]


class RigorousWaits(Waits):
    def log_evidence(self, xs, ys):
        a, b, n = pq.Enclosure(self.shape), pq.Enclosure(self.rate), len(ys)
        total = pq.Enclosure.sum(map(pq.Enclosure, ys))
        return gammaln(a + n) - a.lgamma() + a * np.log(b) - (a + n) * (b + total).log()


class WaitsBothWays(Waits):
    def predictive(self, xs, ys, x):
        return stats.lomax(self.shape + len(ys), scale=self.rate + ys.sum())


class MeanWait(WaitsLearner):
    """It states a mean alone, which does not exist until the shape passes 1."""

    loss = update_many = None

    def predict(self, x):
        return pq.Point(self.b / (self.a - 1) if self.a > 1 else 0.0)

    def update(self, x, y):
        self.a, self.b = self.a + 1, self.b + y


class Claims(pq.Model):
    """Poisson counts over an exposure x."""

    shape: float
    rate: float

    ranges = {"shape": (0.5, 30), "rate": (0.1, 4)}
    x_space, y_space, exchangeable = Reals(low=0), Counts(), True

    def log_evidence(self, xs, ys):
        a, b, total = self.shape, self.rate, ys.sum()
        data = (ys * np.log(xs) - gammaln(ys + 1)).sum()
        return (
            data
            + gammaln(a + total)
            - gammaln(a)
            + a * np.log(b)
            - (a + total) * np.log(b + xs.sum())
        )


class ClaimsLearner:
    def __init__(self, model):
        self.a, self.b = model.shape, model.rate

    def predict(self, x):
        return pq.NegativeBinomial(n=self.a, p=self.b / (self.b + x))

    def loss(self, x, y):
        return -stats.nbinom.logpmf(y, self.a, self.b / (self.b + x))

    def update(self, x, y):
        assert type(y) is int
        self.a, self.b = self.a + y, self.b + x


class Trials(pq.Model):
    """Successes in x trials, so that the support depends on the input."""

    alpha: float
    beta: float

    ranges = {"alpha": (0.2, 9), "beta": (0.3, 7)}
    x_space, y_space, exchangeable = Counts(), Counts(), True

    def predictive(self, xs, ys, x):
        return stats.betabinom(x, self.alpha + ys.sum(), self.beta + (xs - ys).sum())


class TrialsLearner:
    def __init__(self, model):
        self.a, self.b = model.alpha, model.beta

    def loss(self, x, y):
        if y > x:
            return math.inf
        return (
            betaln(self.a, self.b) - betaln(self.a + y, self.b + x - y) - math.log(math.comb(x, y))
        )

    def update(self, x, y):
        self.a, self.b = self.a + y, self.b + x - y


class Chain(pq.Model):
    """A Markov chain with Dirichlet rows, which starts in state 0."""

    states: int
    weight: float

    ranges = {"states": (2, 4), "weight": [0.5, 2.0]}
    x_space = Nothing()

    @property
    def y_space(self):
        return Labels(self.states)

    def log_evidence(self, xs, ys):
        counts = np.zeros((self.states, self.states))
        np.add.at(counts, (np.r_[0, ys[:-1]], ys), 1)
        rows = gammaln(self.states * self.weight) - gammaln(
            self.states * self.weight + counts.sum(1)
        )
        return rows.sum() + (gammaln(self.weight + counts) - gammaln(self.weight)).sum()


class ChainLearner:
    def __init__(self, model):
        self.counts, self.last = np.full((model.states,) * 2, model.weight), 0

    def predict(self, x):
        return pq.Categorical(p=self.counts[self.last] / self.counts[self.last].sum())

    def update(self, x, y):
        self.counts[self.last, y] += 1
        self.last = y


class Regression(pq.Model):
    """Unknown noise, by the joint multivariate t."""

    dim: int
    shape: float
    scale: float = 0.7

    ranges = {"dim": (1, 3), "shape": (0.6, 8)}
    y_space, exchangeable = Reals(), True

    @property
    def x_space(self):
        return Reals(dim=self.dim)

    def log_evidence(self, xs, ys):
        precision, n, a = np.eye(self.dim) + xs.T @ xs, len(ys), self.shape
        fit = ys @ ys - ys @ xs @ np.linalg.solve(precision, xs.T @ ys)
        constant = (
            gammaln(a + n / 2) - gammaln(a) + a * np.log(self.scale) - n / 2 * np.log(2 * np.pi)
        )
        return (
            constant
            - np.linalg.slogdet(precision)[1] / 2
            - (a + n / 2) * np.log(self.scale + fit / 2)
        )


class RegressionLearner:
    def __init__(self, model):
        self.mean, self.cov = np.zeros(model.dim), np.eye(model.dim)
        self.a, self.b = model.shape, model.scale

    def predict(self, x):
        scale = math.sqrt(self.b / self.a * (1 + x @ self.cov @ x))
        return pq.StudentT(df=2 * self.a, loc=x @ self.mean, scale=scale)

    def update(self, x, y):
        spread, miss = self.cov @ x, y - x @ self.mean
        total = 1 + x @ spread
        self.mean, self.cov = (
            self.mean + spread * miss / total,
            self.cov - np.outer(spread, spread) / total,
        )
        self.a, self.b = self.a + 0.5, self.b + miss**2 / total / 2


class Ceiling(pq.Model):
    """Uniform outcomes under a Pareto ceiling, whose density has a kink at the record."""

    least: float
    power: float

    ranges = {"least": (0.2, 30), "power": (0.7, 5)}
    x_space, y_space, exchangeable = Nothing(), Reals(low=0), True

    def log_evidence(self, xs, ys):
        k, n = self.power, len(ys)
        return (
            math.log(k / (k + n))
            + k * math.log(self.least)
            - (k + n) * math.log(max(self.least, ys.max()))
        )


class CeilingLearner:
    def __init__(self, model):
        self.record, self.k = model.least, model.power

    def loss(self, x, y):
        excess = math.log(max(y, self.record) / self.record)
        return math.log((self.k + 1) / self.k * self.record) + (self.k + 1) * excess

    def update(self, x, y):
        self.record, self.k = max(self.record, y), self.k + 1


class Position(pq.Model):
    """A fixed point in the plane, far from the origin and seen with little noise."""

    centre: np.ndarray
    noise_var: float

    ranges = {"centre": [[300, -40], [0.5, 2]], "noise_var": (0.01, 2)}
    x_space, y_space, exchangeable = Nothing(), Reals(dim=2), True

    def predictive(self, xs, ys, x):
        var = 1 / (1 + len(ys) / self.noise_var)
        mean = var * (self.centre + ys.sum(axis=0) / self.noise_var)
        return pq.MultivariateNormal(mean, (var + self.noise_var) * np.eye(2))


class PositionLearner:
    def __init__(self, model):
        self.mean, self.var, self.noise = model.centre, 1.0, model.noise_var

    def predict(self, x):
        return stats.multivariate_normal(self.mean, self.var + self.noise)

    def update(self, x, y):
        gain = self.var / (self.var + self.noise)
        self.mean, self.var = self.mean + gain * (y - self.mean), gain * self.noise


class Either(pq.Model):
    """One of two narrow laws that lie far apart."""

    gap: float

    ranges = {"gap": (5, 400)}
    x_space, y_space, exchangeable = Nothing(), Reals(), True

    def log_evidence(self, xs, ys):
        fits = [-((ys - centre) ** 2).sum() / 2 for centre in (-self.gap, self.gap)]
        return np.logaddexp(*fits) - math.log(2) - len(ys) * math.log(2 * math.pi) / 2


class EitherLearner:
    def __init__(self, model):
        self.centres, self.logs = np.array([-model.gap, model.gap]), np.log([0.5, 0.5])

    def _joint(self, y):
        return self.logs - (y - self.centres) ** 2 / 2 - math.log(2 * math.pi) / 2

    def loss(self, x, y):
        return -np.logaddexp(*self._joint(y))

    def update(self, x, y):
        self.logs = self._joint(y) + self.loss(x, y)


class Shares(pq.Model):
    """Outcomes in (0, 1) with the density k y^(k - 1), and a Gamma prior on k."""

    shape: float
    rate: float

    ranges = {"shape": (3, 9), "rate": (0.5, 4)}
    x_space, y_space, exchangeable = Nothing(), Reals(low=0, high=1), True

    def log_evidence(self, xs, ys):
        return Waits.log_evidence(self, xs, -np.log(ys)) - np.log(ys).sum()


class SharesLearner(WaitsLearner):
    def loss(self, x, y):
        return super().loss(x, -math.log(y)) + math.log(y)

    def update(self, x, y):
        self.a, self.b = self.a + 1, self.b - math.log(y)

    update_many = None


RIGHT = {
    "waits": (WaitsLearner, Waits),
    "rigorous": (WaitsLearner, RigorousWaits),
    "both ways": (WaitsLearner, WaitsBothWays),
    "mean only": (MeanWait, Waits),
    "claims": (ClaimsLearner, Claims),
    "trials": (TrialsLearner, Trials),
    "chain": (ChainLearner, Chain),
    "regression": (RegressionLearner, Regression),
    "ceiling": (CeilingLearner, Ceiling),
    "position": (PositionLearner, Position),
    "either": (EitherLearner, Either),
    "shares": (SharesLearner, Shares),
}
