"""How long the chain runs, and with which steps."""

import math
from collections.abc import Callable
from typing import TypeAlias

from ...models import Ball, Curvature, InputError, LinearGibbs, Schedule
from ...models.gibbs import MOST_STEPS

Rule: TypeAlias = Callable[[Curvature], Schedule]

# The Lipschitz constant of phi'; for the smoothed hinge, at delta = 1.
_BEND = {"square": 2.0, "logistic": 0.25, "huber": 1.0, "smoothed_hinge": 1.0}


def step_and_smoothing(curvature: Curvature) -> tuple[float, float]:
    """The smoothed boundary gives way by pressure x smoothing. That is kept under a quarter of the
    posterior's least width, or the particles would settle at the wrong part of the boundary."""
    lipschitz, pressure = curvature.lipschitz, 0.0 if curvature.cornered else curvature.pressure
    stiffness = max(lipschitz, 4 * pressure * math.sqrt(lipschitz))
    return 1 / (2 * (lipschitz + stiffness)), 1 / stiffness


def default_schedule(curvature: Curvature) -> Schedule:
    """Enough steps to shrink the domain's diameter to the posterior's width.

    This meets the W2 bound (23). It does not meet the total-variation accuracy 1/t that
    Algorithm 1 names: at a fixed product of step size and curvature, that distance is constant.
    """
    step_size, smoothing = step_and_smoothing(curvature)
    reach = curvature.diameter + curvature.pressure * smoothing
    widths = math.log(reach * math.sqrt(curvature.convexity))
    steps = max(1, math.ceil(widths / -math.log1p(-step_size * curvature.convexity)))
    if steps > MOST_STEPS:
        raise InputError(
            "schedule",
            f"round {curvature.rounds} needs {steps:.3g} steps, and the limit is {MOST_STEPS:.0e}; "
            + ("widen the domain" if curvature.pressure else "scale x down")
            + " or raise the penalty",
        )
    return Schedule(step_size=step_size, smoothing=smoothing, steps=steps)


def curvature_of(model: LinearGibbs, rounds: int, longest: float) -> Curvature:
    """After `rounds` inputs of squared length at most `longest`, with no pressure as yet."""
    domain = model.domain
    bend = _BEND[model.loss]
    if model.loss == "smoothed_hinge" and model.delta:
        bend /= model.delta
    return Curvature(
        rounds=rounds,
        lipschitz=model.prior_precision + model.eta * rounds * (bend * longest + model.penalty),
        convexity=model.prior_precision + model.eta * rounds * model.penalty,
        diameter=(
            2 * domain.radius if isinstance(domain, Ball) else math.dist(domain.lower, domain.upper)
        ),
    )


def plan(rule: Rule | Schedule, curvature: Curvature) -> Schedule:
    """The rule's schedule, if it is stable."""
    rounds = curvature.rounds
    schedule = rule if isinstance(rule, Schedule) else rule(curvature)
    if not isinstance(schedule, Schedule):
        raise InputError("schedule", f"must return a Schedule, got {schedule!r}")
    # Past this the drift is no contraction, though the output can stay finite and look fine.
    limit = 2 / (curvature.lipschitz + 1 / schedule.smoothing)
    if schedule.step_size >= limit:
        raise InputError(
            "schedule",
            f"step_size {schedule.step_size:g} is unstable at round {rounds}; it must be below "
            f"2 / (lipschitz + 1 / smoothing) = {limit:g}",
        )
    return schedule
