"""The linear Gibbs model of Section 3, and the settings of its Langevin chain.

A round costs phi(y, x.theta) + penalty |theta|^2 / 2 (16). The prior has density proportional to
exp(-prior_precision |theta|^2 / 2) on the domain.
"""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .base import Description, Model, description
from .domains import Ball, Box, Domain
from .validation import Floats, InputError, number, one_of, positive, real_rows, require, whole

LOSSES = ("square", "logistic", "huber", "smoothed_hinge")
MOST_STEPS = 10**8


class LinearGibbs(Model):
    """A Gibbs posterior, in which a round costs phi(y, x.theta) + penalty |theta|^2 / 2.

    Args:
        loss: phi, which is "square", "logistic", "huber" or "smoothed_hinge". The second and the
            last take the labels -1 and 1.
        domain: The `Box` or `Ball` in which theta lies.
        penalty: The weight of |theta|^2 / 2, charged in every round.
        eta: The learning rate, which multiplies every cost.
        delta: The width of the Huber and hinge losses.
        prior_precision: That of the Gaussian prior, cut to the domain; 0 is uniform.
    """

    name: ClassVar[str] = "gibbs"
    exchangeable = True

    loss: str
    domain: Domain
    penalty: float
    eta: float = 1.0
    delta: float | None = None
    prior_precision: float = 0.0

    def __post_init__(self) -> None:
        one_of("loss", self.loss, LOSSES)
        if not isinstance(self.domain, Box | Ball):
            raise InputError("domain", f"expected a Box or a Ball, got {self.domain!r}")
        has_width = self.loss in ("huber", "smoothed_hinge")
        if has_width != (self.delta is not None):
            need = "needs a positive delta" if has_width else "takes no delta"
            raise InputError("delta", f"the {self.loss} loss {need}")
        self._store(
            penalty=positive("penalty", self.penalty),
            eta=positive("eta", self.eta),
            delta=positive("delta", self.delta) if has_width else None,
            prior_precision=number("prior_precision", self.prior_precision, low=0),
        )

    @property
    def dim(self) -> int:
        return self.domain.dim

    @property
    def classifies(self) -> bool:
        return self.loss in ("logistic", "smoothed_hinge")

    def inputs(self, xs: ArrayLike) -> Floats:
        return real_rows("xs", xs, (self.dim,))

    def outcomes(self, ys: ArrayLike) -> Floats:
        rows = real_rows("ys", ys)
        if self.classifies:
            problem = f"is not a label of the {self.loss} loss, which takes -1 or 1"
            require("ys", rows, np.abs(rows) == 1, problem)
        return rows


@description
class Curvature(Description):
    """What a schedule may know of the potential U_t, the negative log posterior.

    Attributes:
        rounds: The number of observations.
        lipschitz, convexity: Upper and lower bounds on the curvature of U_t.
        diameter: That of the domain.
        pressure: The length of the gradient of U_t at the posterior's mode. It is 0 unless the
            data press the mode against the boundary, and in one dimension, where that does no harm.
        cornered: Whether the mode is pressed into a corner of a box, to which the chain is
            projected even with the smoothing 1 / lipschitz.
    """

    rounds: int
    lipschitz: float
    convexity: float
    diameter: float
    pressure: float = 0.0
    cornered: bool = False


@description
class Schedule(Description):
    """One round of the Langevin chain (21).

    Args:
        step_size: The length gamma of a step.
        smoothing: varsigma. Outside the domain, a spring of stiffness 1 / varsigma pulls back.
        steps: How many steps to take.
    """

    step_size: float
    smoothing: float
    steps: int

    def __post_init__(self) -> None:
        self._store(
            step_size=positive("step_size", self.step_size),
            smoothing=positive("smoothing", self.smoothing),
            steps=whole("steps", self.steps, high=MOST_STEPS),
        )
