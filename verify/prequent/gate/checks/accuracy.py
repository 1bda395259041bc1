"""Checks on the numbers that a learner predicts."""

from dataclasses import replace

import numpy as np
from hypothesis.strategies import SearchStrategy

from prequent_reference import exact
from prequent_reference.models import (
    BetaBernoulli,
    Floats,
    KernelGP,
    LinearGibbs,
    SequenceModel,
    SpectralGP,
    StateSpace,
)

from ...cases.gate.streams import is_binary
from ...engine import Comparison, close, tolerances
from ...engine.claim import Case, Comparisons, NotApplicable
from ..driver import implied_losses, losses_in
from ..mass import total_probability
from ..subject import Subject
from .base import Trial, check, needs_exact

# As long as the reference, and a learner that refits each round, can afford.
_LONG = {
    BetaBernoulli: 3000,
    StateSpace: 150,
    SequenceModel: 150,
    KernelGP: 60,
    SpectralGP: 60,
    LinearGibbs: 24,
}
_LONG_LINEAR, _TYPICAL = 400, 100
_NO_DENSITY = "the learner gives neither a loss nor a predictive variance"


def against_reference(trial: Trial, relative: Floats | None = None) -> Comparison:
    track = trial.play()
    track.pop("returned", None)
    if not track.keys() & trial.yardstick.exact.keys():
        if (implied := implied_losses(track, trial.ys)) is None:
            raise NotApplicable(_NO_DENSITY)
        track = {"loss": implied}
    return trial.explain(trial.yardstick.against_reference(track, relative), track)


@check(budget=40, obstacle=needs_exact, own_rounds=None, quick=False)
def agreement(trial: Trial) -> Comparison:
    """Every round's prediction and loss are the reference's."""
    return against_reference(trial)


def _long_streams(subject: Subject) -> SearchStrategy[Case]:
    rounds = _LONG.get(subject.kind, _LONG_LINEAR)
    if subject.kind is BetaBernoulli:
        return subject.seeded_streams(("constant", "plain"), rounds)
    return subject.seeded_streams(("plain", "outliers", "collinear", "offset", "repeats"), rounds)


@check(_long_streams, budget=4, obstacle=needs_exact, own_rounds=0)
def long_stream(trial: Trial) -> Comparison:
    """Predictions stay the reference's over many rounds of offset, collinear or outlying data."""
    if isinstance(trial.model, LinearGibbs) and trial.model.dim > 1 and trial.model.delta:
        trial = trial.shortened(4, quick=False)
    return against_reference(trial)


@check(
    lambda subject: subject.seeded_streams(("plain",), _TYPICAL),
    budget=5,
    obstacle=lambda subject: (
        "" if subject.target.budget else "no budget of excess loss was declared"
    ),
    own_rounds=None,
)
def excess_loss(trial: Trial) -> Comparisons:
    """On typical data, the mean loss is within the declared budget of the reference's."""
    track = trial.play()
    stated = {"loss": track.get("loss"), "loss of predict": implied_losses(track, trial.ys)}
    series = {what: losses for what, losses in stated.items() if losses is not None}
    if not series and "returned" in track:
        series = {"loss from update": track["returned"]}
    if not series:
        raise NotApplicable(_NO_DENSITY)
    said, budget = trial.yardstick.said, trial.subject.target.budget or 0.0
    reference = exact.Enclosure.estimate(said.loss.mean(), said.loss_error.mean())
    for what, losses in series.items():
        # A loss far below exact Bayes is as wrong as one above: the learner has seen the answer.
        words = f"mean {what} over {len(losses)} rounds"
        comparison = close(losses.mean(), reference, budget, words, scale=1.0)
        yield replace(comparison, compared=frozenset({"mean loss"}))


@check(
    obstacle=lambda s: (
        needs_exact(s) or ("it holds for exact Bayes only" if s.target.rank is not None else "")
    )
)
def telescoping(trial: Trial) -> Comparison:
    """The losses sum to the evidence, computed in one batch."""
    losses = losses_in(trial.play(), trial.ys)
    if losses is None:
        raise NotApplicable(_NO_DENSITY)
    batch, allowed = (
        exact.total_loss(trial.model, trial.xs, trial.ys),
        trial.yardstick.allowed("loss"),
    )
    total = close(
        float(np.sum(losses)), batch, float(allowed.sum()), "sum of the losses", scale=1.0
    )
    return replace(total, compared=frozenset({"total loss"}))


@check(budget=15, quick=False)
def update_loss(trial: Trial) -> Comparison:
    """The loss that update returns is the one from before it learnt."""
    track = trial.play()
    if "returned" not in track:
        raise NotApplicable("update returns no loss")
    returned = {"returned": track["returned"]}
    if trial.subject.target.is_exact:
        return trial.explain(trial.yardstick.against_reference(returned), returned)
    if (before := losses_in(track, trial.ys)) is None:
        raise NotApplicable(_NO_DENSITY)
    return trial.yardstick.against_twin(
        returned, {"returned": before}, ("got", "before the update")
    )


@check(
    budget=6,
    obstacle=lambda subject: "a Gibbs loss is no density" if subject.kind is LinearGibbs else "",
    own_rounds=10,
)
def normalised(trial: Trial) -> Comparisons:
    """exp(-loss) is a probability law in y, and the one that predict gives."""
    driver = trial.fresh()
    if not driver.scores:
        raise NotApplicable("the learner has no loss, and a predicted law is normalised as it is")
    track = driver.play(trial.xs, trial.ys)
    if (implied := implied_losses(track, trial.ys)) is not None and (
        is_binary(trial.model) or "var" in trial.yardstick.exact
    ):
        yield trial.yardstick.against_twin(
            {"loss": track["loss"]}, {"loss": implied}, ("got", "from predict")
        )
    allowed = max(tolerances.NORMALISED, 10 * float(trial.yardstick.relative[-1]))
    what = f"after round {len(trial.ys)}, the total probability at the last input"
    yield close(total_probability(driver, trial.yardstick), exact.Enclosure(1.0), allowed, what)
