"""Known mistakes, each with the numbers that a learner which made it would give."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from prequent_reference.models.base import Model, stored_fields
from prequent_reference.models.validation import Floats

from .laws import LOSSES, PROBED_LOSSES, Track

if TYPE_CHECKING:
    from .reference import Reference

# Mistakes of timing need a reference for each round, so they are tried on the last few only.
_WINDOW = 16
AFTER_LEARNING = "each round has already been seen. Is it scored after learning?"


class Mistake(NamedTuple):
    """`track` may cover the last rounds only, and only some quantities."""

    hint: str
    track: Callable[[], Track]


class Misreading(NamedTuple):
    fields: dict[str, Any]
    question: str


def known_mistakes(reference: "Reference") -> Iterator[Mistake]:
    family = reference.family
    yield from family.mistakes(reference)
    yield family.after_learning(reference) or Mistake(
        AFTER_LEARNING, partial(_mistimed, reference, lambda t: t + 1)
    )
    yield Mistake(
        "the latest observation is missing. Is it one round late?",
        partial(_mistimed, reference, lambda t: max(0, t - 1)),
    )
    yield Mistake(
        "each round fits the prior. Does update learn anything?",
        partial(_mistimed, reference, lambda t: 0),
    )
    yield with_losses(reference, "the sign is flipped: is it a log density?", np.negative)
    yield with_losses(reference, "the loss is in bits.", lambda loss: loss / math.log(2))
    for fields, question in family.misreadings():
        setting = ", ".join(f"{name}={_shown(value)}" for name, value in fields.items())
        yield Mistake(
            f"this is exact Bayes for {setting}. {question}", partial(_misread, reference, fields)
        )


def with_losses(reference: "Reference", hint: str, change: Callable[[Floats], Floats]) -> Mistake:
    def track() -> Track:
        exact = reference.track
        return {name: change(exact[name]) for name in (*LOSSES, *PROBED_LOSSES) if name in exact}

    return Mistake(hint, track)


def by_losses(reference: "Reference", losses: Callable[[Floats], Floats]) -> Track:
    """The track of a law, from its losses at an array of outcomes with a row a round."""
    track = dict.fromkeys(LOSSES, losses(reference.ys[:, None])[:, 0])
    if reference.probes is not None:
        track |= dict.fromkeys(PROBED_LOSSES, losses(reference.probes))
    return track


def without_two_pi(reference: "Reference") -> Mistake:
    entries = np.isfinite(reference.ys).reshape(len(reference.ys), -1).sum(axis=1)
    hint = "the loss lacks log(2 pi) / 2 for each entry of y."
    return with_losses(
        reference, hint, lambda loss: (loss.T - entries * math.log(2 * math.pi) / 2).T
    )


def _shown(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _misread(reference: "Reference", fields: dict[str, Any]) -> Track:
    return reference.under(**fields).track


def _mistimed(reference: "Reference", seen: Callable[[int], int]) -> Track:
    """Round t as predicted from the first seen(t) observations."""
    rounds = range(max(0, len(reference.ys) - _WINDOW), len(reference.ys))
    tracks = [reference.of_rows([*range(seen(t)), t]).track for t in rounds]
    return {name: np.array([track[name][-1] for track in tracks]) for name in tracks[0]}


def misread_numbers(model: Model) -> Iterator[Misreading]:
    """Two real fields swapped, or one inverted, squared or ignored."""
    numbers = {k: v for k, v in stored_fields(model).items() if isinstance(v, float)}
    for (first, a), (second, b) in itertools.combinations(numbers.items(), 2):
        yield Misreading({first: b, second: a}, "Are the two swapped?")
    for name, value in numbers.items():
        if value > 0:
            yield Misreading({name: 1 / value}, _inverted(name))
            yield Misreading({name: value**2}, _squared(name, "Is it squared?"))
            yield Misreading({name: value**0.5}, _squared(name, "Is its root taken?"))
    for name, value in numbers.items():
        yield Misreading({name: 1.0 if value > 0 and "mean" not in name else 0.0}, "Is it ignored?")
    if isinstance(mean := getattr(model, "prior_mean", None), np.ndarray) and "prior_mean" in vars(
        model
    ):
        yield Misreading({"prior_mean": np.zeros_like(mean)}, "Is the prior mean ignored?")


def _inverted(name: str) -> str:
    if "var" in name or "precision" in name:
        return "Are precision and variance swapped?"
    return "Are rate and scale swapped?" if name in ("rate", "scale") else "Is it inverted?"


def _squared(name: str, otherwise: str) -> str:
    is_spread = any(word in name for word in ("var", "sd", "amplitude"))
    return "Are sd and variance swapped?" if is_spread else otherwise
