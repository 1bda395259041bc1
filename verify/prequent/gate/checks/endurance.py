"""Checks on streams that are very long, or very badly conditioned."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import assume
from hypothesis.strategies import SearchStrategy

from prequent_reference.models import KernelGP, LinearGibbs, Model, SpectralGP, StateSpace

from ...cases.gate import streams
from ...engine import Comparison, tolerances
from ...engine.claim import Case, NotApplicable
from ...engine.comparison import finding
from ..driver import Driver, Fault
from ..subject import Subject
from ..work import state_bytes, work_of
from .accuracy import against_reference
from .base import Trial, check, needs_exact

QUIET_ROUNDS = 10_000
# A bounded domain leaves nothing to wind up, and weights underflow well within this many rounds.
_GIBBS_ROUNDS = 2000
# A learner that goes over its history in every round could take hours, so it is let go after this
# many rounds; a deep search waits four times as long.
_KERNEL_PATIENCE, _PATIENCE = 256, 1024
_STRIDE = 50


def _quiet_rounds(model: Model) -> int:
    """An expanding transition makes the exact variance overflow too."""
    if isinstance(model, LinearGibbs):
        return _GIBBS_ROUNDS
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


def _footprint(driver: Driver, x: Any, y: Any) -> tuple[float, float]:
    """The learner's state and the work of a round, in bytes. It takes three rounds to measure,
    since any one of them may be that in which a buffer doubles."""
    work = min(work_of(lambda: (driver.read(x, y), driver.learn(x, y))) for _ in range(3))
    state = driver.call("pickle", state_bytes, driver.learner)
    return math.nan if state is None else state, work


def _patience(trial: Trial, row: int) -> int | None:
    """The rounds to allow a learner whose work grows with its history; None for any other."""
    driver, x, y = trial.fresh(), trial.xs[row], trial.ys[row]
    footprints = []
    for rounds in (16, 128):
        while driver.rounds < rounds:
            driver.learn(x, y)
        footprints.append(_footprint(driver, x, y))
    state, work = np.diff(footprints, axis=0)[0] / (128 - 16)
    # A kernel method works on all that it keeps, though perhaps where Python cannot see it.
    if isinstance(trial.model, KernelGP | SpectralGP) and (not state < 1 or work >= 4):
        return _KERNEL_PATIENCE * (4 if trial.subject.deep else 1)
    if work >= 4 and not state < 1:
        return _PATIENCE * (4 if trial.subject.deep else 1)
    return None


def _endure(trial: Trial, row: int, rounds: int, watch_from: int) -> None:
    """Predictions are read now and then, and always from `watch_from` on."""
    driver, x, y = trial.fresh(), trial.xs[row], trial.ys[row]
    for t in range(rounds):
        reading = driver.read(x, y) if t >= watch_from or t % _STRIDE == 0 else {}
        if "var" in reading and np.diagonal(reading["var"]).min() < 0:
            raise driver.fault("a predictive variance is negative")
        driver.learn(x, y)
    driver.read(x, y)


@check(_quiet_pairs, budget=1, own_rounds=0, shrink=False)
def finite_when_quiet(trial: Trial) -> Comparison:
    """Predictions stay finite when one row is repeated 10,000 times; each row is tried alone."""
    wanted, played = _quiet_rounds(trial.model), []
    for row in range(len(trial.ys)):
        try:
            patience = _patience(trial, row) if wanted > _KERNEL_PATIENCE else None
            played.append(min(wanted, patience or wanted))
            _endure(trial, row, played[-1], watch_from=wanted)
        except Fault as fault:
            try:
                _endure(trial, row, fault.rounds, watch_from=fault.rounds - _STRIDE - 1)
            except Fault as earlier:
                fault = earlier
            repeated = f"with x={trial.xs[row].tolist()}, y={trial.ys[row].tolist()} repeated"
            return finding(f"{repeated}, {fault}", crash=fault.crash)
    if min(played) < wanted:
        raise NotApplicable(
            f"finite for {min(played):,} rounds; it goes over its history in each, so it was "
            "followed no further"
        )
    return Comparison(0.0, 1.0, 0.0, f"finite for {wanted:,} rounds")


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
