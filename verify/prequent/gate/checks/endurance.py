"""Checks on streams that are very long, or very badly conditioned."""

import math
import time
from dataclasses import replace

import numpy as np
from hypothesis import assume
from hypothesis.strategies import SearchStrategy

from prequent_reference.models import LinearGibbs, Model, StateSpace

from ...cases.gate import streams
from ...engine import Comparison, tolerances
from ...engine.claim import Case, NotApplicable
from ..driver import Fault
from ..subject import Subject
from .accuracy import against_reference
from .base import Trial, check, needs_exact

QUIET_ROUNDS = 10_000
# A learner whose cost grows cannot finish. It is let go once it has had a second of CPU time and,
# at its present pace, would need more than this.
_PATIENCE = 5.0
_STRIDE = 50


def _quiet_rounds(model: Model) -> int:
    """An expanding transition makes the exact variance overflow too."""
    growth = (
        np.abs(np.linalg.eigvals(model.transition)).max() if isinstance(model, StateSpace) else 0.0
    )
    return QUIET_ROUNDS if growth < 1.001 else max(1, int(7 / math.log(growth)))


def _quiet_pairs(subject: Subject) -> SearchStrategy[Case]:
    """Each row of the case is repeated for a stream of its own."""

    def build(model: Model) -> Case:
        rows = [
            streams.synthesise(model, shape, 1, np.random.default_rng(0))
            for shape in ("constant", "silent")
        ]
        xs, ys = (np.concatenate(parts).tolist() for parts in zip(*rows, strict=True))
        return {"model": model, "xs": xs, "ys": ys}

    return subject.models().map(build)


def _endure(trial: Trial, row: int, watch_from: int) -> int:
    """The rounds played. Predictions are read now and then, and always from `watch_from` on."""
    driver, x, y = trial.fresh(), trial.xs[row], trial.ys[row]
    rounds, patience = _quiet_rounds(trial.model), _PATIENCE * (20 if trial.subject.deep else 1)
    started = lap = time.process_time()
    for t in range(rounds):
        reading = driver.read(x, y) if t >= watch_from or t % _STRIDE == 0 else {}
        if "var" in reading and np.diagonal(reading["var"]).min() < 0:
            raise driver.fault("a predictive variance is negative")
        if t % _STRIDE == 0 and watch_from >= rounds:
            now = time.process_time()
            if now - started > patience / 5 and (now - lap) / _STRIDE * (rounds - t) > patience:
                return t
            lap = now
        driver.learn(x, y)
    driver.read(x, y)
    return rounds


@check(_quiet_pairs, budget=1, own_rounds=0, shrink=False)
def finite_when_quiet(trial: Trial) -> Comparison:
    """Predictions stay finite when one row is repeated 10,000 times; each row is tried alone."""
    played = []
    for row in range(len(trial.ys)):
        try:
            played.append(_endure(trial, row, QUIET_ROUNDS))
        except Fault as fault:
            try:
                _endure(trial, row, fault.rounds - _STRIDE - 1)
            except Fault as earlier:
                fault = earlier
            repeated = f"with x={trial.xs[row].tolist()}, y={trial.ys[row].tolist()} repeated"
            return Comparison(math.inf, 1.0, 0.0, f"{repeated}, {fault}")
    if min(played) < _quiet_rounds(trial.model):
        raise NotApplicable(
            f"finite for {min(played):,} rounds, but too slow to finish; --deep waits longer"
        )
    return Comparison(0.0, 1.0, 0.0, f"finite for {min(played):,} rounds")


def _harsh_streams(subject: Subject) -> SearchStrategy[Case]:
    shapes = ("collinear", "offset", "rescaled", "repeats", "plain")
    return streams.seeded(subject.models(harsh=not subject.target.float32), shapes, 16)


@check(
    _harsh_streams,
    budget=8,
    obstacle=lambda s: (
        needs_exact(s) or ("a Gibbs model has no condition number" if s.kind is LinearGibbs else "")
    ),
    own_rounds=0,
    quick=False,
)
def stress(trial: Trial) -> Comparison:
    """On ill-conditioned data the error is within the grade asked for: "stable" is a multiple of
    u sqrt(condition), and "ordinary" of u condition."""
    said, target = trial.yardstick.said, trial.subject.target
    assume(target.roundoff * said.condition[-1] <= tolerances.HOPELESS)
    relative = (
        tolerances.STABLE_MULTIPLE * target.roundoff * (np.sqrt(said.condition) + said.magnitude)
    )
    if target.stress == "ordinary":
        relative = np.maximum(
            relative, tolerances.ORDINARY_MULTIPLE * target.roundoff * said.condition
        )
    comparison = against_reference(
        replace(trial, subject=replace(trial.subject, explain=False)), relative
    )
    return replace(
        comparison,
        note=comparison.note.replace("what rounding explains", f'the grade "{target.stress}"'),
    )
