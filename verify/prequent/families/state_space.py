"""Kalman filtering with a fixed transition and fixed noise."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from prequent_reference.exact.factored import square_root
from prequent_reference.exact.joint import latent_posterior
from prequent_reference.models import Floats, StateSpace, Step, VaryingStateSpace

from ..spaces import Reals, Space
from ..spaces.reals import Matrices
from .choice import family_of
from .common.beliefs import Belief, Moments
from .common.family import Regime, rounds_until
from .common.fields import (
    MOST_MATRIX,
    Fields,
    covariances,
    expanding,
    means,
    transitions,
    unit_root,
)
from .common.gaussian import GaussianFamily, Linear, normal_draw
from .common.mistakes import Misreading
from .common.streams import shortened


class StateSpaceFamily(Linear[StateSpace], GaussianFamily[StateSpace]):
    sizes = ("dim", "outputs")
    screened, wide_sizes = 400, {"dim": (6, 7, 8, 9, 16, 17, 24, 33), "outputs": (4, 5, 8, 9, 17)}
    units = {
        "prior_mean": (1, -1),
        "prior_cov": (2, -2),
        "process_cov": (2, -2),
        "noise_cov": (2, 0),
    }

    def __init__(self, model: StateSpace) -> None:
        super().__init__(model)
        self.quiet_rounds = rounds_until(np.abs(np.linalg.eigvals(model.transition)).max() ** 2)

    @classmethod
    def choose(cls, fields: Fields) -> None:
        arrays = ("prior_mean", "prior_cov", "transition", "process_cov")
        dim = fields.size("dim", 4, *arrays, limit=MOST_MATRIX)
        fields.pick("prior_mean", means(dim))
        fields.pick("prior_cov", covariances(dim))
        fields.pick("transition", transitions(dim))
        fields.pick("process_cov", covariances(dim), fields.quieter / 4)
        outputs = fields.size("outputs", 3, "noise_cov", limit=MOST_MATRIX)
        fields.pick("noise_cov", covariances(outputs), fields.quieter)

    @classmethod
    def sizes_for(cls, x_entries: int, y_entries: int) -> dict[str, int]:
        return {"dim": max(1, x_entries // y_entries), "outputs": y_entries}

    @cached_property
    def x_space(self) -> Space:
        return Matrices(self.model.dim, height=self.model.outputs)

    @cached_property
    def y_space(self) -> Space:
        return Reals(self.model.outputs)

    def noise_cov(self, xs: Floats) -> Floats:
        return self.model.noise_cov

    def typical_outcomes(self, xs: Floats, random: np.random.Generator) -> Floats:
        model = self.model
        state, ys = model.prior_mean + normal_draw(model.prior_cov, random), []
        noises, kicks = (
            random.standard_normal((len(xs), len(cov))) @ square_root(cov).T
            for cov in (model.noise_cov, model.process_cov)
        )
        for view, noise, kick in zip(xs, noises, kicks, strict=True):
            ys.append(view @ state + noise)
            state = model.transition @ state + kick
        return shortened(np.array(ys), np.linalg.eigvalsh(model.noise_cov)[0] ** 0.5)

    def regimes(self, random: np.random.Generator) -> Iterator[Regime]:
        yield Regime({"transition": unit_root(self.model.dim, random)}, "plain", 33)
        yield Regime({"transition": expanding(self.model.dim, random)}, "arbitrary", 100)

    def most_rows(self, rank: int | None) -> int:
        return 200_000

    def posterior(self, xs: Floats, ys: Floats, rank: int | None, size: int) -> Belief:
        return Moments(*latent_posterior(self.model, xs, ys))

    def smoothed(self, xs: Floats, ys: Floats) -> list[Belief]:
        """This is the varying model with nothing but the observation matrix changing."""
        model = self.model
        fixed = model.noise_cov, model.transition, model.process_cov, np.zeros(model.dim)
        varying = VaryingStateSpace(
            prior_mean=model.prior_mean, prior_cov=model.prior_cov, outputs=model.outputs
        )
        return family_of(varying).smoothed(varying.inputs([Step(x, *fixed) for x in xs]), ys)

    def misreadings(self) -> Iterator[Misreading]:
        model, move = self.model, self.model.transition
        yield Misreading({"transition": move.T}, "Is the transition transposed?")
        spread = move @ model.prior_cov @ move.T + model.process_cov
        yield Misreading(
            {"prior_mean": move @ model.prior_mean, "prior_cov": (spread + spread.T) / 2},
            "Is the transition applied before the first observation?",
        )
        yield from super().misreadings()
