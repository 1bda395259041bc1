"""Beta-Bernoulli learners, right and faulty."""

import math
from collections import Counter

import numpy as np
from scipy.special import gamma

from prequent_reference.models import Bernoulli, BetaBernoulli, Floats, Integers, Marginals

from .specimen import NUDGE, specimens

Tally = Counter[tuple[int, int]]


class Counts:
    """Tallies each pair of context and outcome, with every optional method."""

    def __init__(self, model: BetaBernoulli) -> None:
        self.model = model
        self.tally: Tally = Counter()
        self.seen = {0}

    def slot(self, x: int) -> int:
        return x

    def shapes(self, x: int) -> tuple[float, float]:
        slot = self.slot(x)
        return self.model.alpha + self.tally[slot, 1], self.model.beta + self.tally[slot, 0]

    def predict(self, x: int) -> Bernoulli:
        a, b = self.shapes(x)
        return Bernoulli(p=a / (a + b))

    def loss(self, x: int, y: int) -> float:
        a, b = self.shapes(x)
        return math.log1p(b / a if y else a / b)

    def incremented(self, count: int) -> int:
        return count + 1

    def update(self, x: int, y: int) -> float:
        loss, key = self.loss(x, y), (self.slot(x), y)
        self.tally[key] = self.incremented(self.tally[key])
        self.seen.add(x)
        return loss

    def update_many(self, xs: Integers, ys: Floats) -> Floats | None:
        return np.array([self.update(int(x), int(y)) for x, y in zip(xs, ys, strict=True)])

    def posterior(self) -> Marginals:
        contexts = np.array(sorted(self.seen))
        a, b = np.transpose([self.shapes(x) for x in contexts.tolist()])
        var = a * b / ((a + b) ** 2 * (a + b + 1))
        return Marginals(coordinates=contexts, mean=a / (a + b), var=var)


class RunningRate:
    """Moves each context's rate towards every outcome by a shrinking step. It only predicts."""

    def __init__(self, model: BetaBernoulli) -> None:
        self.prior = model.alpha / (model.alpha + model.beta), model.alpha + model.beta
        self.rates: dict[int, tuple[float, float]] = {}

    def predict(self, x: int) -> Bernoulli:
        return Bernoulli(p=self.rates.get(x, self.prior)[0])

    def update(self, x: int, y: int) -> None:
        rate, weight = self.rates.get(x, self.prior)
        self.rates[x] = rate + (y - rate) / (weight + 1), weight + 1


class AlphaNudged(RunningRate):
    """Alpha is too large by one part in a million."""

    def __init__(self, model: BetaBernoulli) -> None:
        super().__init__(model.replace(alpha=model.alpha * NUDGE))


class SwappedPrior(RunningRate):
    """Alpha and beta are swapped."""

    def __init__(self, model: BetaBernoulli) -> None:
        super().__init__(model.replace(alpha=model.beta, beta=model.alpha))


class ClippedRate(RunningRate):
    """Predictions are clipped to [0.001, 0.999]."""

    def predict(self, x: int) -> Bernoulli:
        return Bernoulli(p=min(max(super().predict(x).p, 0.001), 0.999))


class HashCollisions(Counts):
    """Contexts are hashed into 1,024 slots, and those that collide share their counts."""

    def slot(self, x: int) -> int:
        return x % 1024


class FloatContexts(Counts):
    """Contexts pass through a float, so neighbours beyond 2^53 merge."""

    def slot(self, x: int) -> int:
        return int(float(x))


class ByteCounter(Counts):
    """Counts are held in a byte, and wrap to zero at 256."""

    def incremented(self, count: int) -> int:
        return (count + 1) % 256


class GammaOverflows(Counts):
    """The prediction is a ratio of gamma functions, which overflow after some 170 rounds."""

    def predict(self, x: int) -> Bernoulli:
        a, b = self.shapes(x)
        return Bernoulli(p=gamma(a + 1) / gamma(a) * (gamma(a + b) / gamma(a + b + 1)))


class SharedTally(Counts):
    """The tally is a class attribute, so a new learner wipes and then shares the others'."""

    tally: Tally = Counter()

    def __init__(self, model: BetaBernoulli) -> None:
        self.model, self.seen = model, {0}
        self.tally.clear()


class BatchLosesRepeats(Counts):
    """A batch counts each repeated row once, as an indexed += does."""

    def update_many(self, xs: Integers, ys: Floats) -> None:
        for x, y in dict.fromkeys(zip(xs, ys, strict=True)):
            self.update(int(x), int(y))


class OutcomeVariance(Counts):
    """The posterior gives the variance of the next outcome, and not of the rate."""

    def posterior(self) -> Marginals:
        law = super().posterior()
        return law.replace(var=law.mean * (1 - law.mean))


class LossInBits(Counts):
    """The loss is in bits."""

    def loss(self, x: int, y: int) -> float:
        return super().loss(x, y) / math.log(2)


RIGHT = specimens(BetaBernoulli, Counts, RunningRate)
FAULTY = (
    *specimens(BetaBernoulli, AlphaNudged, SwappedPrior, ClippedRate, HashCollisions),
    *specimens(BetaBernoulli, FloatContexts, ByteCounter, GammaOverflows, SharedTally),
    *specimens(BetaBernoulli, BatchLosesRepeats, OutcomeVariance, LossInBits),
)
