"""Hold a learner's numbers against the reference, or against its own from another run."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from prequent_reference.exact.forecasts import Forecasts, forecasts
from prequent_reference.models import Floats, LinearGibbs, Model

from ..engine import Comparison, Verdict, tolerances
from ..engine.claim import severity
from .driver import Track
from .subject import Target

LABELS = {"var": "variance", "returned": "loss returned by update"}


def track_of(said: Forecasts) -> Track:
    track = {
        "mean": said.mean,
        "var": said.cov,
        "p": said.p,
        "loss": said.loss,
        "returned": said.loss,
    }
    return {name: values for name, values in track.items() if values is not None}


def shown(value: Any) -> str:
    return repr(np.squeeze(value).tolist())


@dataclass(frozen=True, eq=False)
class Yardstick:
    """The reference for one stream, and what a right learner may differ from it by."""

    model: Model
    xs: Any
    ys: Floats
    target: Target
    quick: bool = False
    place: Callable[[int], str] = field(default=lambda t: f"round {t + 1}")

    @cached_property
    def said(self) -> Forecasts:
        return forecasts(self.model, self.xs, self.ys, self.target.rank, self.quick)

    @cached_property
    def exact(self) -> Track:
        return track_of(self.said)

    @cached_property
    def relative(self) -> Floats:
        """The formula tolerance of each round, in the units of `unit`."""
        if isinstance(self.model, LinearGibbs):  # Its reference is dear, and has no condition.
            return np.full(len(self.ys), self.target.formula)
        growth = np.maximum(1, self.said.condition / self.target.well_conditioned)
        size = np.maximum(1, self.said.magnitude / tolerances.LARGE_OUTCOME)
        return np.array(self.target.formula * growth * size)

    def unit(self, name: str) -> Floats:
        """The natural size of a quantity in each round."""
        said = self.said
        if name == "p" and said.p is not None:
            # A probability near 1 cannot hold its complement to many digits.
            floor = 16 * self.target.roundoff / self.target.formula * said.p
            return np.asarray(np.minimum(said.p, 1 - said.p) + floor)
        if name in ("mean", "var") and said.cov is not None:
            sds = np.sqrt(np.diagonal(said.cov, axis1=1, axis2=2))
            return sds if name == "mean" else sds[:, :, None] * sds[:, None, :]
        return np.maximum(np.abs(said.loss), (1 + said.surprise) ** 2)

    def allowed(self, name: str, relative: Floats | None = None) -> Floats:
        return np.array((self.unit(name).T * (self.relative if relative is None else relative)).T)

    def against_reference(
        self,
        track: Track,
        relative: Floats | None = None,
        slack: Track | None = None,
        doubt: Track | None = None,
    ) -> Comparison:
        """`slack` adds to the tolerance, and `doubt` to the band in which nothing is decided.

        With a `relative` tolerance of its own, the caller is grading rounding itself.
        """
        said, comparisons = self.said, []
        fragile = np.zeros(len(self.ys))
        if relative is None:
            worst = self.target.roundoff * said.condition**tolerances.FRAGILE_POWER * said.magnitude
            fragile = np.where(said.condition > self.target.well_conditioned, worst, 0.0)
        for name in (name for name in track if name in self.exact):
            error = (
                said.loss_error if name in ("loss", "returned") else self.allowed(name, said.error)
            )
            allowed = self.allowed(name, relative) + (slack or {}).get(name, 0.0)
            band = self.allowed(name, fragile) + (doubt or {}).get(name, 0.0)
            comparisons.append(
                self._compare(name, track[name], self.exact[name], allowed, error, band)
            )
        worst_case = first_bad(comparisons)
        hopeless = np.flatnonzero(self.target.roundoff * said.condition > tolerances.HOPELESS)
        if len(hopeless) and worst_case.verdict == Verdict.HOLDS:
            note = f"condition {said.condition[hopeless[0]]:.3g} leaves too few digits to judge"
            return Comparison(1.0, 1.0, np.inf, f"{self.place(hopeless[0])}: {note}")
        names = frozenset(LABELS.get(name, name) for name in track if name in self.exact)
        return replace(worst_case, compared=names)

    def against_twin(
        self, track: Track, twin: Track, labels: tuple[str, str], first: int = 0
    ) -> Comparison:
        """Two runs that should agree. Both cover the same rounds, from `first` on."""
        comparisons = []
        for name in (name for name in track if name in twin):
            rounds = slice(first, first + len(track[name]))
            if (
                self.target.is_exact
                and not isinstance(self.model, LinearGibbs)
                and name in self.exact
            ):
                allowed = 2 * self.allowed(name)[rounds]
            else:  # An inexact learner's numbers need not be the size of the reference's.
                allowed = 2 * (self.relative[rounds] * self._own_unit(name, twin).T).T
            comparisons.append(
                self._compare(name, track[name], twin[name], allowed, 0.0, 0.0, labels, first)
            )
        return first_bad(comparisons)

    def _own_unit(self, name: str, track: Track) -> Floats:
        """Losses and probabilities have no unit. Means and variances have that of the outcomes."""
        sizes = np.abs(track[name])
        if name not in ("mean", "var"):
            return 1 + sizes
        sds = np.sqrt(np.diagonal(self.exact["var"], axis1=1, axis2=2)).min()
        return np.asarray(sizes + (sds if name == "mean" else sds**2))

    def _compare(
        self,
        name: str,
        got: Floats,
        expected: Floats,
        allowed: Floats,
        error: Floats | float,
        band: Floats | float,
        labels: tuple[str, str] = ("got", "exact"),
        first: int = 0,
    ) -> Comparison:
        """The first violation; else the first doubtful round; else the closest."""
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = np.where(np.isfinite(got), np.abs(got - expected), np.inf) / allowed
            errors = (error + np.where(gaps > 1, band, 0.0)) / allowed
            errors = np.where(np.isfinite(got), errors, 0.0)
            violated, doubtful = gaps - errors > 1, ~(gaps + errors <= 1)
        chosen = violated if violated.any() else doubtful if doubtful.any() else gaps
        index = np.unravel_index(np.argmax(chosen), gaps.shape)
        row, t = int(index[0]), first + int(index[0])
        values = f"{labels[0]} {shown(got[row])}, {labels[1]} {shown(expected[row])}"
        if violated.any() and labels[1] != "exact" and self.target.is_exact and name in self.exact:
            values += f", exact {shown(self.exact[name][t])}"
        why = f"tolerance {allowed[index]:.1e}"
        if not isinstance(self.model, LinearGibbs):
            why += f", condition {self.said.condition[t]:.3g}"
        if violated.any():
            why += (
                f": {gaps[index]:.2g} times what rounding explains"
                if np.isfinite(gaps[index])
                else ""
            )
        elif doubtful.any():
            why += f"; up to {errors[index] * allowed[index]:.1e} more cannot be told from rounding"
        note = f"{self.place(t)}, {LABELS.get(name, name)}: {values}   ({why})"
        return Comparison(float(gaps[index]), 1.0, float(errors[index]), note, t + 1)


def first_bad(comparisons: list[Comparison]) -> Comparison:
    violations = [c for c in comparisons if c.verdict == Verdict.VIOLATED]
    return (
        min(violations, key=lambda c: c.rounds or 0)
        if violations
        else max(comparisons, key=severity)
    )
