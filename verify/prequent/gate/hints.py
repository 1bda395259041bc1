"""Name a known mistake, but only if it reproduces the learner's numbers."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from prequent_reference.exact.forecasts import forecasts, normal_losses
from prequent_reference.models import InputError, Model, SpectralGP, StateSpace

from ..engine import Comparison, Verdict
from .driver import Track
from .yardstick import Yardstick, track_of

# A mistake must fit every round up to a few past the first bad one. Mistakes of timing need a
# reference for each round, so they are tried on the last of those rounds only.
_BEYOND, _WINDOW, _LONGEST = 8, 16, 2000
_MOST_HINTS = 2


def explained(
    comparison: Comparison, yardstick: Yardstick, track: Track, slack: Track | None = None
) -> Comparison:
    if comparison.verdict == Verdict.HOLDS or not comparison.rounds or comparison.rounds > _LONGEST:
        return comparison
    end = min(len(yardstick.ys), comparison.rounds + _BEYOND)
    first = len(yardstick.ys) - len(next(iter(track.values())))  # A track may cover the end only.
    stick = replace(yardstick, xs=yardstick.xs[:end], ys=yardstick.ys[:end], quick=True)
    allowed = {
        name: (yardstick.allowed(name) + (slack or {}).get(name, 0.0))[:end]
        for name in track
        if name in stick.exact
    }

    def fits(name: str, guess: Track) -> bool:
        got = track[name][: end - first]
        rounds = min(len(guess[name]), len(got))
        got, expected = got[-rounds:], guess[name][-rounds:]
        room = 2 * allowed[name][-rounds:] + stick.target.formula * np.abs(expected)
        return bool((np.abs(got - expected) <= room).all())

    wrong, hints = [name for name in allowed if not fits(name, stick.exact)], []
    for text, imagine in _mistakes(stick) if wrong else ():
        with suppress(InputError), np.errstate(all="ignore"):
            guess = imagine()
            if all(fits(name, guess) for name in wrong):
                hints.append(f"hint: {text}")
        if len(hints) == _MOST_HINTS:
            break
    return replace(comparison, note="\n".join([comparison.note, *hints]))


def _mistakes(stick: Yardstick) -> Iterator[tuple[str, Callable[[], Track]]]:
    model, exact = stick.model, stick.exact
    if "var" in exact:
        changes = {
            "this variance is the exact sd. Is an sd used where a variance belongs?": np.sqrt,
            "this sd is the exact variance. Is a variance used where an sd belongs?": np.square,
            "this variance is the exact precision. Is an inverse missing?": np.linalg.inv,
            "this is the variance without the noise. Is the noise left out?": lambda var: (
                var - _noise(model)
            ),
        }
        for text, change in changes.items():
            yield text, partial(_with_variance, stick, change)
    timings: dict[str, Callable[[int], int]] = {
        "each round has already been seen. Is it scored after learning?": lambda t: t + 1,
        "the latest observation is missing. Is it one round late?": lambda t: max(0, t - 1),
        "each round fits the prior. Does update learn anything?": lambda t: 0,
    }
    for text, seen in timings.items():
        yield text, partial(_mistimed, stick, seen)
    if "var" in exact:
        text = "the residual is taken from the corrected mean. Is it scored after learning?"
        yield text, partial(_corrected, stick, keep_variance=True)
    for text, factor in (
        ("the sign is flipped: is it a log density?", -1),
        ("the loss is in bits.", 1 / math.log(2)),
    ):
        yield (
            text,
            partial(dict, exact, loss=factor * exact["loss"], returned=factor * exact["loss"]),
        )
    for fields, question in _misread_fields(model):
        setting = ", ".join(f"{name}={value}" for name, value in fields.items())
        yield f"this is exact Bayes for {setting}. {question}", partial(_with_fields, stick, fields)


def _noise(model: Any) -> Any:
    if isinstance(model, StateSpace):
        return model.noise_cov
    return model.noise_sd**2 if isinstance(model, SpectralGP) else model.noise_var


def _with_variance(stick: Yardstick, change: Any) -> Track:
    mean, var = stick.exact["mean"], change(stick.exact["var"])
    loss = normal_losses(mean, var, stick.ys.reshape(mean.shape))[0]
    return {"mean": mean, "var": var, "loss": loss, "returned": loss}


def _mistimed(stick: Yardstick, seen: Callable[[int], int]) -> Track:
    """Round t as predicted from the first seen(t) observations."""
    model, rounds = stick.model, []
    if isinstance(model, StateSpace) and seen(0):
        return _corrected(stick)
    for t in range(max(0, len(stick.ys) - _WINDOW), len(stick.ys)):
        rows = [*range(seen(t)), t]
        said = track_of(
            forecasts(model, stick.xs[rows], stick.ys[rows], stick.target.rank, quick=True)
        )
        rounds.append({name: values[-1] for name, values in said.items()})
    return {name: np.array([entry[name] for entry in rounds]) for name in rounds[0]}


def _corrected(stick: Yardstick, keep_variance: bool = False) -> Track:
    """The law of each y_t after learning it, and before any transition."""
    noise, mean, var = np.atleast_2d(_noise(stick.model)), stick.exact["mean"], stick.exact["var"]
    ys, share = stick.ys.reshape(mean.shape), noise @ np.linalg.inv(var)
    mean = ys - (share @ (ys - mean)[:, :, None])[:, :, 0]
    var = var if keep_variance else 2 * noise - share @ noise
    loss = normal_losses(mean, var, ys)[0]
    return {"mean": mean, "var": var, "loss": loss, "returned": loss}


def _with_fields(stick: Yardstick, fields: dict[str, Any]) -> Track:
    return track_of(
        forecasts(stick.model.replace(**fields), stick.xs, stick.ys, stick.target.rank, quick=True)
    )


def _misread_fields(model: Model) -> Iterator[tuple[dict[str, Any], str]]:
    fields = model.fields()
    for name in ("prior_var", "noise_var", "noise_sd", "amplitude", "lengthscale"):
        if name in fields:
            yield {name: 1 / fields[name]}, "Are precision and variance swapped?"
            for power in (2, 0.5):
                yield {name: fields[name] ** power}, "Are sd and variance swapped?"
    for first, second in (("prior_var", "noise_var"), ("alpha", "beta")):
        if first in fields:
            yield {first: fields[second], second: fields[first]}, "Are the two swapped?"
    for name in ("eta", "noise_var", "prior_var", "amplitude", "prior_scale"):
        if name in fields:
            yield {name: 1.0}, "Is it ignored?"
    if isinstance(model, StateSpace):
        yield {"transition": model.transition.T.tolist()}, "Is the transition transposed?"
    if "prior_mean" in fields:
        yield {"prior_mean": [0.0] * len(fields["prior_mean"])}, "Is the prior mean ignored?"
