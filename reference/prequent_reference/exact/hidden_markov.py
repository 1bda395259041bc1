"""The hidden Markov model: a sum over all paths if they are few, else a recursion on logarithms."""

import math

import numpy as np
from flint import arb, arb_mat

from ..models import Floats, HiddenMarkov
from .balls import column, diagonal, matrix, midpoints, precision, refined, square, total
from .enclosure import Enclosure
from .forecasts import (
    ROUNDING,
    Forecasts,
    Losses,
    batch_loss,
    falls,
    forecasts,
    largest_so_far,
    log_sum,
    scalar_moments,
)

MOST_PATHS = 4096
# Up to here one pass in order is as quick as passes over stretches side by side.
_ONE_STRETCH = 2000


def certified_rounds(states: int) -> int:
    return int(math.log(MOST_PATHS + 1, max(states, 2)))


def _log_densities(model: HiddenMarkov, ys: Floats) -> Floats:
    """With a last axis of states."""
    misses = (ys[..., None] - model.means) / model.sds
    return np.asarray(-(misses**2) / 2 - np.log(model.sds * math.sqrt(2 * math.pi)))


def _advanced(logs: Floats, fits: Floats, moves: Floats) -> Floats:
    """Weigh each state by its fit, and take a step. States are on the last axis."""
    return log_sum((logs + fits)[..., :, None] + moves, axis=-2)


def _log_chances(model: HiddenMarkov, ys: Floats) -> Floats:
    """Those of each state in each round, given the rounds before.

    A long stream is cut into stretches, which numpy runs side by side: first from every state, to
    find where each stretch starts, and then from there.
    """
    length = len(ys) if len(ys) <= _ONE_STRETCH else math.isqrt(len(ys))
    padded = np.pad(ys, (0, -len(ys) % length), mode="edge").reshape(-1, length)
    fits = _log_densities(model, padded.T)
    fits -= fits.max(axis=-1, keepdims=True)
    with np.errstate(divide="ignore"):
        moves, starts, across = (
            np.log(model.transition),
            [np.log(model.initial)],
            np.log(np.eye(model.states)),
        )
    across = np.repeat(across[None], len(padded) - 1, axis=0)
    for fit in fits if len(across) else ():
        across = _advanced(across, fit[:-1, None], moves)
        across -= across.max(axis=(1, 2), keepdims=True)
    for stretch in across:
        logs = log_sum(starts[-1][:, None] + stretch, axis=0)
        starts.append(logs - logs.max())
    current, result = np.array(starts), np.empty_like(fits)
    for t, fit in enumerate(fits):
        result[t] = current - current.max(axis=-1, keepdims=True)
        current = _advanced(result[t], fit, moves)
    logs = result.transpose(1, 0, 2).reshape(-1, model.states)[: len(ys)]
    return np.asarray(logs - log_sum(logs, axis=1)[:, None])


@forecasts.register
def _forecasts(
    model: HiddenMarkov, xs: Floats, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    logs, rounds = _log_chances(model, ys), np.arange(1.0, len(ys) + 1)
    chances = np.exp(logs)
    mean = chances @ model.means
    var = (chances * (model.sds**2 + (model.means - mean[:, None]) ** 2)).sum(axis=1)
    # A chain that does not mix forgets nothing, so the roundings of all its rounds add up.
    costs = np.abs(_log_densities(model, ys)).max(axis=1)
    error = 8 * ROUNDING * (1 + np.sqrt(np.cumsum((1 + costs) ** 2)))

    def losses_at(outcomes: Floats) -> Losses:
        losses = -log_sum(logs[:, None] + _log_densities(model, outcomes), axis=2)
        return Losses(losses, error[:, None] + 8 * ROUNDING * np.abs(losses))

    observed, largest = losses_at(ys[:, None]), np.maximum(np.abs(ys), np.abs(model.means).max())
    result = Forecasts(
        loss=observed.values[:, 0],
        loss_error=observed.errors[:, 0],
        parameters=scalar_moments(mean, var),
        error=error + 4 * ROUNDING * np.abs(mean) / np.sqrt(var),
        losses_at=losses_at,
        # A learner may keep unnormalised logs, which grow as the total loss does.
        condition=np.maximum(rounds, np.cumsum(np.abs(observed.values[:, 0]))),
        # Log densities are what is rounded, and they grow as the square of a miss.
        magnitude=largest_so_far(np.maximum(largest / model.sds.min(), costs)),
        rigorous=False,
    )
    if quick or len(ys) > certified_rounds(model.states):
        return result
    return result.certified_by(refined(lambda _: falls(_over_paths(model, ys))))


def _densities(model: HiddenMarkov, y: float) -> list[arb]:
    laws = zip(model.means.tolist(), model.sds.tolist(), strict=True)
    return [(-square((arb(y) - m) / sd) / 2).exp() / (sd * (2 * arb.pi()).sqrt()) for m, sd in laws]


def _over_paths(model: HiddenMarkov, ys: Floats) -> list[arb]:
    """The log evidence after each round. Paths that end in one state are never merged."""
    paths, evidences = [(model.initial.tolist(), arb(1))], []
    rows = model.transition.tolist()
    for y in ys.tolist():
        densities = _densities(model, y)
        paths = [
            (rows[state], weight * chance * densities[state])
            for chances, weight in paths
            for state, chance in enumerate(chances)
            if chance
        ]
        evidences.append(total(weight for _, weight in paths).log())
    return evidences


def _backward(model: HiddenMarkov, ys: Floats) -> list[arb_mat]:
    """For each round and state, the density of that round's outcome and all later ones."""
    moves, later, result = matrix(model.transition), column([1.0] * model.states), []
    for y in reversed(ys.tolist()):
        result.append(diagonal(_densities(model, y)) * later)
        later = moves * result[-1]
    return result[::-1]


@batch_loss.register
def _batch_loss(model: HiddenMarkov, xs: Floats, ys: Floats) -> Enclosure:
    """From the last round to the first."""
    with precision():
        return Enclosure.of(-(matrix(model.initial[None]) * _backward(model, ys)[0])[0, 0].log())


def states(model: HiddenMarkov, ys: Floats) -> Floats:
    """The law of the state in each round and at the next observation, given all of `ys`."""
    moves, laws = matrix(model.transition), []
    with precision():
        ahead = matrix(model.initial[None])
        for t, later in enumerate([*_backward(model, ys), column([1.0] * model.states)]):
            joint = ahead * diagonal(later.entries())
            laws.append(midpoints(joint / total(joint.entries()))[0])
            if t < len(ys):
                ahead = ahead * diagonal(_densities(model, float(ys[t]))) * moves
    return np.array(laws)
