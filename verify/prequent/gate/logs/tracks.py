"""A log's columns as tracks, each with what its printed digits hide."""

from typing import NamedTuple

import numpy as np

from prequent_reference.models.validation import Floats, Integers

from ...families.common.laws import Track
from ...families.common.reference import Reference
from ...files.log import Log

QUANTITY_IN_TRACK = {"sd": "var", "logp": "loss"}


class Printed(NamedTuple):
    track: Track
    hidden: Track


def quantities_in(log: Log) -> set[str]:
    return {QUANTITY_IN_TRACK.get(logged.quantity, logged.quantity) for logged in log.predictions}


def tracks_of(
    log: Log, rounding: list[Floats], rows: Integers, reference: Reference
) -> list[Printed]:
    """Each further column for a quantity makes another track, where it stands in for the first."""
    first, others = Printed({}, {}), []
    for logged, rounded in zip(log.predictions, rounding, strict=True):
        name = QUANTITY_IN_TRACK.get(logged.quantity, logged.quantity)
        got, hidden = _as_tracked(logged.quantity, logged.values[rows], rounded[rows], reference)
        if name in first.track:
            others.append((name, got, hidden))
        else:
            first.track[name], first.hidden[name] = got, hidden
    return [first, *(Printed(first.track | {k: a}, first.hidden | {k: b}) for k, a, b in others)]


def _as_tracked(
    quantity: str, got: Floats, hidden: Floats, reference: Reference
) -> tuple[Floats, Floats]:
    if quantity == "sd":
        with np.errstate(over="ignore", invalid="ignore"):
            got, hidden = got * np.abs(got), hidden * (2 * np.abs(got) + hidden)
    if quantity in ("var", "sd"):  # Only the diagonal is logged.
        own = np.eye(got.shape[1], dtype=bool)
        return np.where(own, got[:, None], reference.track["var"]), np.where(
            own, hidden[:, None], 0.0
        )
    if quantity in ("loss", "logp"):  # A round with nothing observed may be left empty.
        is_gap = np.isnan(reference.ys.reshape(len(got), -1)).all(axis=1, keepdims=True)
        got = np.where(is_gap & np.isnan(got), 0.0, got) * (-1 if quantity == "logp" else 1)
    return (got, hidden) if quantity == "mean" or got.shape[1] > 1 else (got[:, 0], hidden[:, 0])
