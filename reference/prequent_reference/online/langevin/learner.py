"""Algorithm 1: Q_t is the law of a projected Langevin chain, held as independent particles."""

import copy
import math
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...models import Ball, Box, Draws, Floats, InputError, LinearGibbs, Schedule
from ...models.validation import instance, single, whole
from . import chain
from .gradient import CODES
from .history import DistinctRows, RotatedRows
from .mode import descend
from .prior import draw_prior
from .schedule import Rule, curvature_of, default_schedule, plan


class Langevin:
    """A round costs steps x distinct observations x dim x particles.

    Square loss has sufficient statistics, so there dim stands in for the observations.
    `schedule` is a `Schedule`, or a function from a `Curvature` to one. Each round's chains begin
    at `start` (by default the prior's mode), or with `warm_start` where the last ones ended.
    """

    # Only a head start for the next search, which learners pickled without it can do without.
    _near_mode: Floats | None = None

    def __init__(
        self,
        model: LinearGibbs,
        particles: int = 256,
        seed: int = 0,
        schedule: Rule | Schedule | None = None,
        *,
        warm_start: bool = False,
        start: Any = None,
    ) -> None:
        instance("model", model, LinearGibbs)
        if not (schedule is None or isinstance(schedule, Schedule) or callable(schedule)):
            raise InputError("schedule", f"expected a Schedule or a function, got {schedule!r}")
        self.model = model
        self.seed = whole("seed", seed, low=0, high=2**128)
        self.schedule = default_schedule if schedule is None else schedule
        self.warm_start = warm_start
        self.rounds = 0
        self._start = _starting_point(model, start)
        self._longest = 0.0
        self._history = (RotatedRows if model.loss == "square" else DistinctRows)(model.dim)
        self._particles = draw_prior(model, whole("particles", particles), self._random())

    def loss(self, x: ArrayLike, y: ArrayLike) -> float:
        """The predictive loss (2) of the particles."""
        (x,), (y,) = self.model.row(x, y)
        return chain.mix_loss(_problem(self.model), self._particles, x, y)

    def update(self, x: ArrayLike, y: ArrayLike) -> float:
        """Learn one observation, and return the loss on it from before."""
        return float(self.update_many(*self.model.row(x, y))[0])

    def update_many(self, xs: ArrayLike, ys: ArrayLike) -> Floats:
        xs, ys = self.model.rows(xs, ys)
        longest = self._running_longest(xs)
        # Every round is planned before any is learnt, so that a refusal changes nothing.
        history, schedules = copy.copy(self._history), []
        observations, guess = np.column_stack((xs, ys)), self._mode_guess()
        for row, observation in enumerate(observations):
            history.add(observation)
            schedules.append(self._plan(history.rows, self.rounds + row + 1, longest[row], guess))
        self._near_mode = guess
        problem, losses = _problem(self.model), np.empty(len(ys))
        for row, observation in enumerate(observations):
            losses[row] = chain.mix_loss(problem, self._particles, xs[row], ys[row])
            self._record(observation, longest[row])
            self._sample(problem, schedules[row])
        return losses

    def catch_up(self, xs: ArrayLike, ys: ArrayLike) -> None:
        """Learn these rows without scoring them, and run the chain once, after the last.

        From a cold start the result is that of `update_many`, bit for bit.
        """
        xs, ys = self.model.rows(xs, ys)
        if longest := self._running_longest(xs):
            history, guess = copy.copy(self._history), self._mode_guess()
            for observation in np.column_stack((xs, ys)):
                history.add(observation)
            schedule = self._plan(history.rows, self.rounds + len(ys), longest[-1], guess)
            self._history, self._longest, self._near_mode = history, longest[-1], guess
            self.rounds += len(ys)
            self._sample(_problem(self.model), schedule)

    def posterior(self) -> Draws:
        return Draws(points=self._particles.T)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(self.rounds,)))

    def _running_longest(self, xs: Floats) -> list[float]:
        return list(np.maximum.accumulate(np.maximum((xs**2).sum(axis=1), self._longest)).tolist())

    def _mode_guess(self) -> Floats:
        return np.array(self._start if self._near_mode is None else self._near_mode)

    def _plan(self, rows: Floats, rounds: int, longest: float, guess: Floats) -> Schedule:
        """`guess` is moved towards the mode, so that the next round's search is short."""
        curvature = curvature_of(self.model, rounds, longest)
        if isinstance(self.schedule, Schedule) or self.model.dim == 1:
            return plan(self.schedule, curvature)
        domain, lipschitz = self.model.domain, curvature.lipschitz
        search = partial(descend, _problem(self.model), rows, curvature.convexity, lipschitz)
        if not search(0.0, guess):
            return plan(self.schedule, curvature)
        # Again from a fixed point, so that the schedule does not depend on how the rows came.
        mode, smoothed = self._start.copy(), self._start.copy()
        pressure, cornered = search(0.0, mode), False
        if isinstance(domain, Box):
            search(1 / lipschitz, smoothed)
            landing = np.clip(smoothed, domain.lower, domain.upper)
            corner = np.where(
                landing - domain.lower < domain.upper - landing, domain.lower, domain.upper
            )
            gap = max(math.dist(landing, corner), math.dist(landing, mode))
            cornered = 4 * gap * math.sqrt(lipschitz) <= 1
        return plan(self.schedule, curvature.replace(pressure=pressure, cornered=cornered))

    def _record(self, observation: Floats, longest: float) -> None:
        self._history.add(observation)
        self._longest = longest
        self.rounds += 1

    def _sample(self, problem: chain.Problem, schedule: Schedule) -> None:
        model = self.model
        if not self.warm_start:
            self._particles[:] = self._start[:, None]
        chain.run(
            problem,
            self._history.rows,
            model.prior_precision + model.eta * model.penalty * self.rounds,
            schedule.step_size,
            schedule.smoothing,
            schedule.steps,
            self._particles,
            self._random(),
        )


def _problem(model: LinearGibbs) -> chain.Problem:
    domain = model.domain
    shape = (
        (domain.radius, np.zeros(0), np.zeros(0))
        if isinstance(domain, Ball)
        else (0.0, domain.lower.copy(), domain.upper.copy())
    )
    return chain.Problem(CODES[model.loss], model.delta or 0.0, model.eta, model.penalty, *shape)


def _starting_point(model: LinearGibbs, start: Any) -> Floats:
    domain = model.domain
    point = np.zeros(model.dim) if start is None else single("start", start, model.inputs)[0]
    if isinstance(domain, Ball):
        nearest, inside = point, bool(np.linalg.norm(point) <= domain.radius)
    else:
        nearest = np.clip(point, domain.lower, domain.upper)
        inside = np.array_equal(nearest, point)
    if start is not None and not inside:
        raise InputError("start", f"{point.tolist()} is outside the domain")
    return np.array(nearest)
