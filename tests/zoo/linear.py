"""Right learners for Bayesian linear regression."""

import math

import numpy as np

from prequent_reference.models import (
    Draws,
    Floats,
    LinearGaussian,
    MultivariateNormal,
    Normal,
    Point,
    Ridge,
)

from .numerics import root, surprise, triangle
from .specimen import specimens

Linear = Ridge | LinearGaussian


class Covariance:
    """The textbook covariance form, in place, with every optional method."""

    def __init__(self, model: Linear) -> None:
        self.model = model
        self.mean, self.cov = model.prior_mean.copy(), model.prior_cov.copy()
        self.noise_var = model.noise_var
        self.rounds = 0

    def predict(self, x: Floats) -> Normal:
        return Normal(mean=float(x @ self.mean), var=float(x @ self.cov @ x) + self.noise_var)

    def loss(self, x: Floats, y: float) -> float:
        return surprise(self.predict(x), y)

    def learn(self, x: Floats, y: float) -> None:
        cross = self.cov @ x
        var = x @ cross + self.noise_var
        self.mean += cross * ((y - x @ self.mean) / var)
        self.cov -= np.outer(cross, cross) / var

    def update(self, x: Floats, y: float) -> float:
        loss = self.loss(x, y)
        self.learn(x, y)
        self.rounds += 1
        return loss

    def update_many(self, xs: Floats, ys: Floats) -> Floats | None:
        return np.array([self.update(x, y) for x, y in zip(xs, ys, strict=True)])

    def posterior(self) -> MultivariateNormal:
        return MultivariateNormal(mean=self.mean, cov=self.cov)


class Joseph(Covariance):
    """The Joseph form, whose covariance is symmetric only to rounding."""

    def learn(self, x: Floats, y: float) -> None:
        gain = self.cov @ x / (x @ self.cov @ x + self.noise_var)
        keep = np.eye(len(x)) - np.outer(gain, x)
        self.mean += gain * (y - x @ self.mean)
        self.cov = keep @ self.cov @ keep.T + self.noise_var * np.outer(gain, gain)


class Cached(Covariance):
    """Remembers its last prediction, so that predict changes its pickle and nothing else."""

    def __init__(self, model: Linear) -> None:
        super().__init__(model)
        self.cache: dict[object, Normal] = {}

    def key(self, x: Floats) -> object:
        return self.rounds, x.tobytes()

    def predict(self, x: Floats) -> Normal:
        if (key := self.key(x)) not in self.cache:
            self.cache = {key: super().predict(x)}
        return self.cache[key]


class Information:
    """The information form. A batch is one matrix product, and updates return nothing."""

    def __init__(self, model: Ridge) -> None:
        self.model = model
        self.precision: Floats = np.eye(model.dim) / model.prior_var
        self.shift: Floats = np.zeros(model.dim)

    def predict(self, x: Floats) -> Normal:
        solved = np.linalg.solve(self.precision, x)
        return Normal(mean=float(solved @ self.shift), var=float(solved @ x) + self.model.noise_var)

    def absorb(self, xs: Floats, ys: Floats) -> None:
        self.precision += xs.T @ xs / self.model.noise_var
        self.shift += xs.T @ ys / self.model.noise_var

    def update(self, x: Floats, y: float) -> None:
        self.absorb(x[None], np.array([y]))

    def update_many(self, xs: Floats, ys: Floats) -> None:
        self.absorb(xs, ys)


class Sampling(Information):
    """Gives its posterior as 2,000 exact draws."""

    def noise(self) -> Floats:
        return np.random.default_rng(0).standard_normal((self.model.dim, 2000))

    def posterior(self) -> Draws:
        spread = np.linalg.solve(np.linalg.cholesky(self.precision).T, self.noise())
        return Draws(points=np.linalg.solve(self.precision, self.shift) + spread.T)


class Forgetting(Information):
    """Forgets towards the prior, so that its covariance cannot wind up."""

    def absorb(self, xs: Floats, ys: Floats) -> None:
        for x, y in zip(xs[:, None], ys[:, None], strict=True):
            self.precision = 0.9 * self.precision + 0.1 * np.eye(x.size) / self.model.prior_var
            self.shift *= 0.9
            super().absorb(x, y)


class Potter:
    """Potter's square-root form."""

    dtype: type[np.floating] = np.float64

    def __init__(self, model: Linear) -> None:
        self.mean = model.prior_mean.astype(self.dtype)
        self.factor = root(model.prior_cov).astype(self.dtype)
        self.noise_var = model.noise_var

    def predict(self, x: Floats) -> Normal:
        x = x.astype(self.dtype)
        reach = x @ self.factor
        return Normal(mean=float(x @ self.mean), sd=math.sqrt(reach @ reach + self.noise_var))

    def update(self, x: Floats, y: float) -> None:
        x = x.astype(self.dtype)
        reach = x @ self.factor
        var = reach @ reach + self.noise_var
        gain = self.factor @ reach / var
        self.mean += gain * (y - x @ self.mean)
        self.factor -= np.outer(gain, reach) / (1 + math.sqrt(self.noise_var / var))

    def posterior(self) -> MultivariateNormal:
        return MultivariateNormal(mean=self.mean, factor=self.factor)


class SinglePrecision(Potter):
    """Potter's form in float32."""

    dtype = np.float32


class Orthogonal:
    """The square-root information form, by QR on whitened weights. It offers only the loss."""

    def __init__(self, model: Linear) -> None:
        self.model, self.factor = model, root(model.prior_cov)
        self.system: Floats = np.eye(model.dim, model.dim + 1)

    def loss(self, x: Floats, y: float) -> float:
        reach = np.linalg.solve(self.system[:, :-1].T, x @ self.factor)
        mean = float(x @ self.model.prior_mean + reach @ self.system[:, -1])
        return surprise(Normal(mean=mean, var=float(reach @ reach) + self.model.noise_var), y)

    def update(self, x: Floats, y: float) -> None:
        row = np.append(x @ self.factor, y - x @ self.model.prior_mean)
        self.system = triangle(np.vstack([row / math.sqrt(self.model.noise_var), self.system]))[:-1]


class Refit:
    """Keeps every row, and solves the penalised least squares afresh for a point prediction."""

    def __init__(self, model: Ridge) -> None:
        penalty = math.sqrt(model.noise_var / model.prior_var)
        self.rows: Floats = penalty * np.eye(model.dim, model.dim + 1)

    def predict(self, x: Floats) -> Point:
        system = triangle(self.rows[::-1])[: len(x)]
        return Point(mean=x @ np.linalg.solve(system[:, :-1], system[:, -1]))

    def update(self, x: Floats, y: float) -> None:
        self.rows = np.vstack([self.rows, np.append(x, y)])


RIGHT = (
    *specimens(Ridge, Covariance, Cached, Information, Sampling, Refit),
    *specimens(Ridge, SinglePrecision, float32=True),
    *specimens(Ridge, Forgetting, contracts_only=True),
    *specimens(LinearGaussian, Covariance, Joseph, Potter, Orthogonal),
)
