"""Linear regressions whose mathematics is wrong."""

import math

import numpy as np

from prequent_reference.models import Floats, LinearGaussian, MultivariateNormal, Normal, Ridge

from .linear import Covariance, Information, Linear, Orthogonal, Potter, Refit, Sampling
from .numerics import LOG_2PI, surprise
from .specimen import NUDGE, specimens


class PriorNudged(Covariance):
    """The prior variance is too large by one part in a million."""

    def __init__(self, model: Ridge) -> None:
        super().__init__(model.replace(prior_var=model.prior_var * NUDGE))


class NoiseNudged(Orthogonal):
    """The noise variance is too large by one part in a million."""

    def __init__(self, model: Linear) -> None:
        super().__init__(model.replace(noise_var=model.noise_var * NUDGE))


class PrecisionForVariance(Information):
    """The prior variance is read as a precision."""

    def __init__(self, model: Ridge) -> None:
        super().__init__(model.replace(prior_var=1 / model.prior_var))


class PenaltyWithoutNoise(Refit):
    """The ridge penalty is 1 / prior_var, which is right only for unit noise."""

    def __init__(self, model: Ridge) -> None:
        super().__init__(model.replace(noise_var=1.0))


class SdForVariance(Information):
    """The predictive sd is handed over as a variance."""

    def predict(self, x: Floats) -> Normal:
        law = super().predict(x)
        return Normal(mean=law.mean, var=law.sd)


class NoiseLeftOut(Potter):
    """The predictive variance is that of x.w, without the noise."""

    def predict(self, x: Floats) -> Normal:
        return Normal(mean=float(x @ self.mean), sd=float(np.linalg.norm(x @ self.factor)))


class ScoredAfterLearning(Covariance):
    """The loss that update returns is taken after learning."""

    def update(self, x: Floats, y: float) -> float:
        super().update(x, y)
        return self.loss(x, y)


class NeverLearns(Covariance):
    """It stays at the prior."""

    def learn(self, x: Floats, y: float) -> None:
        pass


class Unnormalised(Covariance):
    """The loss leaves out log(2 pi) / 2, so the predictive density is not normalised."""

    def loss(self, x: Floats, y: float) -> float:
        return super().loss(x, y) - LOG_2PI / 2


class FlooredDensity(Covariance):
    """The loss is the log of a density floored at 1e-12, so outliers cost too little."""

    def loss(self, x: Floats, y: float) -> float:
        return min(super().loss(x, y), -math.log(1e-12))


class BatchSwapsPrior(Information):
    """A first batch starts from the prior variance where the precision belongs."""

    def update_many(self, xs: Floats, ys: Floats) -> None:
        if np.array_equal(self.precision, Information(self.model).precision):
            self.precision = self.model.prior_cov
        super().update_many(xs, ys)


class BatchRestarts(Information):
    """A batch discards whatever was learnt before it."""

    def update_many(self, xs: Floats, ys: Floats) -> None:
        super().__init__(self.model)
        super().update_many(xs, ys)


class BatchKeepsCache(Covariance):
    """The law at the last input is cached, and only `update` clears the cache."""

    cached: tuple[bytes, Normal] | None = None

    def predict(self, x: Floats) -> Normal:
        if self.cached is None or self.cached[0] != x.tobytes():
            self.cached = x.tobytes(), super().predict(x)
        return self.cached[1]

    def update(self, x: Floats, y: float) -> float:
        loss, self.cached = super().update(x, y), None
        return loss

    def update_many(self, xs: Floats, ys: Floats) -> None:
        for x, y in zip(xs, ys, strict=True):
            self.learn(x, y)


class BatchDropsRemainder(Information):
    """A long batch is taken in blocks of 16 rows, and the last part block is lost."""

    def update_many(self, xs: Floats, ys: Floats) -> None:
        end = len(xs) // 16 * 16 or len(xs)
        super().update_many(xs[:end], ys[:end])


class BatchScoredAtOnce(Covariance):
    """Every loss of a batch is taken from the posterior at its start."""

    def update_many(self, xs: Floats, ys: Floats) -> Floats:
        losses = np.array([self.loss(x, y) for x, y in zip(xs, ys, strict=True)])
        super().update_many(xs, ys)
        return losses


class EvidenceIgnoresPriorMean(Covariance):
    """The loss takes the prior mean to be zero, though predictions are right."""

    def __init__(self, model: Linear) -> None:
        super().__init__(model)
        self.centred = Covariance(model)
        self.centred.mean[:] = 0

    def loss(self, x: Floats, y: float) -> float:
        return surprise(self.centred.predict(x), y)

    def learn(self, x: Floats, y: float) -> None:
        super().learn(x, y)
        self.centred.learn(x, y)


class CovarianceAsFactor(Potter):
    """The prior covariance is used as its own square root."""

    def __init__(self, model: Linear) -> None:
        super().__init__(model)
        self.factor = model.prior_cov.copy()


class FactorTransposed(Potter):
    """The posterior's factor is transposed, though predictions are right."""

    def posterior(self) -> MultivariateNormal:
        return MultivariateNormal(mean=self.mean, factor=self.factor.T)


class PackedWrongly(Covariance):
    """The posterior is packed by rows and unpacked by columns, which differ from dimension 3."""

    def posterior(self) -> MultivariateNormal:
        cov = np.empty_like(self.cov)
        rows, columns = np.tril_indices_from(cov)
        cov[rows, columns] = cov[columns, rows] = self.cov[np.triu_indices_from(cov)]
        return MultivariateNormal(mean=self.mean, cov=cov)


class MeanField(Covariance):
    """Correlations between the weights are dropped after each update."""

    def learn(self, x: Floats, y: float) -> None:
        super().learn(x, y)
        self.cov = np.diag(np.diag(self.cov))


class DriftsAsymmetric(Covariance):
    """The reported covariance gains a skew part each round, which no prediction can see."""

    def posterior(self) -> MultivariateNormal:
        skew = np.triu(self.cov, 1) - np.tril(self.cov, -1)
        return MultivariateNormal(mean=self.mean, cov=self.cov + 1e-6 * self.rounds * skew)


class Indefinite(Covariance):
    """The reported covariance has its off-diagonal entries counted twice."""

    def posterior(self) -> MultivariateNormal:
        return MultivariateNormal(mean=self.mean, cov=2 * self.cov - np.diag(np.diag(self.cov)))


class Jittered(Covariance):
    """Each update adds 1e-8 to the diagonal of the covariance."""

    def learn(self, x: Floats, y: float) -> None:
        super().learn(x, y)
        self.cov += 1e-8 * np.eye(len(x))


class ClipsOutliers(Covariance):
    """Residuals are clipped at six predictive sds."""

    def learn(self, x: Floats, y: float) -> None:
        law = self.predict(x)
        super().learn(x, min(max(y, law.mean - 6 * law.sd), law.mean + 6 * law.sd))


class SkipsZeroOutcome(Information):
    """An outcome of exactly zero is taken to be missing."""

    def absorb(self, xs: Floats, ys: Floats) -> None:
        super().absorb(xs[ys != 0], ys[ys != 0])


class RaisesOnZeroRow(Potter):
    """Rows are scaled to unit length, which divides by zero on a zero row."""

    def update(self, x: Floats, y: float) -> None:
        scale, noise_var = 1 / math.hypot(*x), self.noise_var
        self.noise_var *= scale**2
        super().update(scale * x, scale * y)
        self.noise_var = noise_var


class UndeclaredFloat32(Potter):
    """It works in float32 without saying so."""

    dtype = np.float32


class NarrowDraws(Sampling):
    """The draws have half the posterior's variance."""

    def noise(self) -> Floats:
        return super().noise() / math.sqrt(2)


class SharedNoise(Sampling):
    """Each draw uses one normal number for all its coordinates."""

    def noise(self) -> Floats:
        return np.tile(super().noise()[0], (self.model.dim, 1))


class WindsUp(Covariance):
    """Forgetting inflates unobserved directions until they overflow, after some 6,700 rounds."""

    def learn(self, x: Floats, y: float) -> None:
        self.cov /= 0.9
        super().learn(x, y)


FAULTY = (
    *specimens(Ridge, PriorNudged, PrecisionForVariance, PenaltyWithoutNoise, SdForVariance),
    *specimens(Ridge, NoiseLeftOut, ScoredAfterLearning, NeverLearns, Unnormalised, FlooredDensity),
    *specimens(Ridge, BatchSwapsPrior, BatchRestarts, BatchDropsRemainder, BatchScoredAtOnce),
    *specimens(Ridge, BatchKeepsCache),
    *specimens(Ridge, PackedWrongly, MeanField, Indefinite, ClipsOutliers, SkipsZeroOutcome),
    *specimens(Ridge, RaisesOnZeroRow, UndeclaredFloat32, NarrowDraws, SharedNoise),
    *specimens(Ridge, WindsUp, contracts_only=True),
    *specimens(LinearGaussian, NoiseNudged, EvidenceIgnoresPriorMean, CovarianceAsFactor),
    *specimens(LinearGaussian, FactorTransposed, DriftsAsymmetric, Jittered),
)
