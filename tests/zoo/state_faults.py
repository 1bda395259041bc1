"""Linear regressions with the right formulas, which mishandle their state or their inputs."""

import copy
import math
from typing import Any, Self

import numpy as np

from prequent_reference.models import Floats, LinearGaussian, Normal, Ridge

from .linear import Cached, Covariance, Information, Linear, Potter, Refit
from .specimen import specimens


class OneRoundLate(Potter):
    """Each observation is learnt only when the next one arrives."""

    pending: tuple[Floats, float] | None = None

    def update(self, x: Floats, y: float) -> None:
        if self.pending:
            super().update(*self.pending)
        self.pending = x.copy(), y


class StaleCache(Cached):
    """The cache key leaves out the round, so a repeated input gets the old prediction."""

    def key(self, x: Floats) -> object:
        return x.tobytes()


class CacheIgnoresInput(Cached):
    """The cache key leaves out the input, so a round's second query gets the first's answer."""

    def key(self, x: Floats) -> object:
        return self.rounds


class CacheByIdentity(Cached):
    """The cache key is the array's identity, so a refilled buffer gets the old prediction."""

    def key(self, x: Floats) -> object:
        return self.rounds, id(x)


class PredictShrinks(Potter):
    """Asking for a prediction shrinks the covariance by a hair."""

    def predict(self, x: Floats) -> Normal:
        law = super().predict(x)
        self.factor *= 1 - 1e-7
        return law


class LearnsLastQuery(Information):
    """An update uses the input last passed to predict, if there is one, and not its own."""

    query: Floats | None = None

    def predict(self, x: Floats) -> Normal:
        self.query = x.copy()
        return super().predict(x)

    def update(self, x: Floats, y: float) -> None:
        super().update(x if self.query is None else self.query, y)
        self.query = None


class MutatesInput(Potter):
    """An update uses the caller's x as scratch space."""

    def update(self, x: Floats, y: float) -> None:
        super().update(x, y)
        x /= math.sqrt(self.noise_var)


class MutatesBatch(Covariance):
    """A batch writes its losses over the caller's outcomes."""

    def update_many(self, xs: Floats, ys: Floats) -> Floats:
        ys[:] = super().update_many(xs, ys)
        return ys


class KeepsReference(Information):
    """Rows wait uncopied for the next prediction, so reusing a buffer rewrites them."""

    waiting: tuple[tuple[Floats, float], ...] = ()

    def update(self, x: Floats, y: float) -> None:
        self.waiting += ((x, y),)

    def predict(self, x: Floats) -> Normal:
        for row in self.waiting:
            super().update(*row)
        self.waiting = ()
        return super().predict(x)


class PickleForgets(Covariance):
    """A pickle holds only the model, though a deep copy is whole."""

    def __reduce__(self) -> tuple[type[Self], tuple[Linear]]:
        return type(self), (self.model,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self)(self.model)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


class SavedInFloat32(Covariance):
    """Saving or copying rounds the mean to float32."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"mean": self.mean.astype(np.float32).astype(np.float64)}


class ShallowCopy(Covariance):
    """A deep copy shares its arrays with the original."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)


class SlidingWindow(Refit):
    """Only the last 24 rows are kept."""

    def update(self, x: Floats, y: float) -> None:
        super().update(x, y)
        self.rows = np.vstack([self.rows[: len(x)], self.rows[len(x) :][-24:]])


class GrowingWeights(Information):
    """It forgets by weighting new rows ever more, and overflows after some 3,200 rounds."""

    weight = 1.0

    def absorb(self, xs: Floats, ys: Floats) -> None:
        for x, y in zip(xs[:, None], ys[:, None], strict=True):
            self.precision += 0.25 * self.weight * np.eye(x.size) / self.model.prior_var
            self.weight *= 1.25
            super().absorb(math.sqrt(self.weight) * x, math.sqrt(self.weight) * y)


FAULTY = (
    *specimens(Ridge, OneRoundLate, StaleCache, CacheIgnoresInput, CacheByIdentity),
    *specimens(Ridge, LearnsLastQuery, MutatesInput, KeepsReference, PickleForgets, SlidingWindow),
    *specimens(Ridge, GrowingWeights, contracts_only=True),
    *specimens(LinearGaussian, PredictShrinks, MutatesBatch, SavedInFloat32, ShallowCopy),
)
