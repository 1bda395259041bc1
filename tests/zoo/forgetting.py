"""Learners of regression that forgets, right and faulty."""

import math

import numpy as np

from prequent_reference.models import DiscountedRidge, MultivariateNormal, Normal

from .specimen import NUDGE, specimens


class DiscountedSums:
    """Discounts the normal equations, and solves them afresh. It takes batches."""

    def __init__(self, model):
        self.model, self.ridge = model, 1 / model.prior_var
        self.gram, self.moment = np.zeros((model.dim, model.dim)), np.zeros(model.dim)

    def precision(self):
        return self.gram + self.ridge * np.eye(self.model.dim)

    def predict(self, x):
        solved = np.linalg.solve(self.precision(), x)
        return Normal(solved @ self.moment, var=solved @ x + self.model.noise_var)

    def ages(self, count):
        return np.arange(count)[::-1]

    def absorb(self, xs, ys):
        model = self.model
        kept = model.forgetting ** len(ys)
        weighted = xs.T * (model.forgetting ** self.ages(len(ys)) / model.noise_var)
        self.gram = kept * self.gram + weighted @ xs
        self.moment = kept * self.moment + weighted @ ys
        if model.prior_fades:
            self.ridge *= kept

    def update(self, x, y):
        self.absorb(x[None], np.array([y]))

    def update_many(self, xs, ys):
        self.absorb(np.reshape(xs, (-1, self.model.dim)), np.asarray(ys))

    def posterior(self):
        precision = self.precision()
        cov = np.linalg.inv(precision)
        return MultivariateNormal(np.linalg.solve(precision, self.moment), (cov + cov.T) / 2)


class SquareRootInformation:
    """A QR factor of the weighted rows and outcomes. It gives losses, and no prediction."""

    def __init__(self, model):
        self.model = model
        self.prior = np.eye(model.dim, model.dim + 1) / math.sqrt(model.prior_var)
        self.triangle = self.prior

    def loss(self, x, y):
        seen = np.linalg.solve(self.triangle[:, :-1].T, x)
        error, var = y - seen @ self.triangle[:, -1], seen @ seen + self.model.noise_var
        return (math.log(2 * math.pi * var) + error * error / var) / 2

    def shrinkage(self):
        return math.sqrt(self.model.forgetting)

    def update(self, x, y):
        model, loss = self.model, self.loss(x, y)
        rows = [np.append(x, y) / math.sqrt(model.noise_var), self.shrinkage() * self.triangle]
        if not model.prior_fades:
            rows.append(math.sqrt(1 - model.forgetting) * self.prior)
        self.triangle = np.linalg.qr(np.vstack(rows), mode="r")[: model.dim]
        return loss

    def posterior(self):
        factor = np.linalg.inv(self.triangle[:, :-1])
        return MultivariateNormal(factor @ self.triangle[:, -1], factor=factor)


class RecursiveLeastSquares:
    """Potter's form of recursive least squares, in which the prior fades. It only predicts."""

    def __init__(self, model):
        self.model, self.mean = model, np.zeros(model.dim)
        self.factor = math.sqrt(model.prior_var) * np.eye(model.dim)

    def predict(self, x):
        seen = x @ self.factor
        return Normal(x @ self.mean, var=seen @ seen + self.model.noise_var)

    def forget(self):
        self.factor = self.factor / math.sqrt(self.model.forgetting)

    def learn(self, x, y):
        seen, noise = x @ self.factor, self.model.noise_var
        var, reach = seen @ seen + noise, self.factor @ seen
        self.mean = self.mean + reach * ((y - x @ self.mean) / var)
        self.factor = self.factor - np.outer(reach, seen) / (var + math.sqrt(var * noise))

    def update(self, x, y):
        self.forget()
        self.learn(x, y)


class ForgettingNudged(DiscountedSums):
    """The forgetting factor is too small by one part in a million."""

    def __init__(self, model):
        super().__init__(model.replace(forgetting=model.forgetting / NUDGE))


class PriorAlwaysFades(DiscountedSums):
    """The prior is discounted with the data, even where the model keeps it."""

    def __init__(self, model):
        super().__init__(model.replace(prior_fades=True))


class MomentNeverFades(DiscountedSums):
    """The Gram matrix is discounted, and the sum of x y is not."""

    def absorb(self, xs, ys):
        moment = self.moment + xs.T @ ys / self.model.noise_var
        super().absorb(xs, ys)
        self.moment = moment


class BatchAgesReversed(DiscountedSums):
    """Within a batch, the oldest row has the greatest weight."""

    def ages(self, count):
        return np.arange(count)


class ZeroRowsSkipped(DiscountedSums):
    """A row of zeros is skipped, so the older rows do not age."""

    def absorb(self, xs, ys):
        used = xs.any(axis=1)
        super().absorb(xs[used], ys[used])


class PosteriorAlreadyAged(DiscountedSums):
    """The posterior's covariance is already inflated for the next round."""

    def posterior(self):
        law = super().posterior()
        return law.replace(cov=law.cov / self.model.forgetting)


class FactorForItsRoot(SquareRootInformation):
    """The triangle shrinks by the forgetting factor, and not by its square root."""

    def shrinkage(self):
        return self.model.forgetting


class ForgetsAfterLearning(RecursiveLeastSquares):
    """The covariance is inflated after the update, so the newest row is discounted too."""

    def update(self, x, y):
        self.learn(x, y)
        self.forget()


class WindupCapped(RecursiveLeastSquares):
    """Forgetting stops while the covariance's trace is above that of the prior."""

    def forget(self):
        if np.sum(self.factor**2) <= 1.001 * self.model.dim * self.model.prior_var:
            super().forget()


FADING = {"prior_fades": True}
RIGHT = (
    *specimens(DiscountedRidge, DiscountedSums, SquareRootInformation),
    *specimens(DiscountedRidge, RecursiveLeastSquares, params=FADING),
)
FAULTY = (
    *specimens(DiscountedRidge, ForgettingNudged, PriorAlwaysFades, MomentNeverFades),
    *specimens(DiscountedRidge, BatchAgesReversed, ZeroRowsSkipped, PosteriorAlreadyAged),
    *specimens(DiscountedRidge, FactorForItsRoot),
    *specimens(DiscountedRidge, ForgetsAfterLearning, WindupCapped, params=FADING),
)
