"""Divergences between a t law and a t or normal law, by rigorous integrals.

The line is cut into legs that start at a centre. Along each the variable is u = log(distance), in
which a power tail is an exponential one, and the far tail is integrated in closed form.
"""

from collections.abc import Callable
from dataclasses import dataclass

from flint import acb, arb, fmpq

from ...models import InputError
from ..balls import effort, precision, within
from .bells import Bell, closeness, extent
from .common import Kind, magnitude, tight
from .crossings import variation

LEAST_DF, MOST_DF = 1e-6, 1e30
_GOAL, _SPARE = 64, 40
# Integrals for laws closer than 2^-170 aim at the error for that distance, to bound their cost.
_CLOSEST = 170
_MOST_EVALUATIONS = 20_000


def between_bells(kind: Kind, first: Bell, second: Bell) -> arb:
    if not kind.bounded and second.df is None:
        assert first.df is not None
        if kind is Kind.CHI_SQUARED or first.df <= 2:
            return arb.pos_inf()
        return tight(lambda: _kl_to_normal(first, second))
    if kind is Kind.CHI_SQUARED and first.df and second.df and 2 * first.df <= second.df:
        return arb.pos_inf()
    for name, law in (("first", first), ("second", second)):
        if law.df is not None and not LEAST_DF <= float(law.df) <= MOST_DF:
            limits = f"between {LEAST_DF:g} and {MOST_DF:g}"
            raise InputError(name, f"df must be {limits} for this pair, got {float(law.df):g}")
    with precision():
        close = closeness(first, second)
        span = magnitude(extent(first, second) / first.width.min(second.width))
        guard = _SPARE + max(magnitude(law.df) for law in (first, second) if law.df is not None)
    if kind is Kind.VARIATION:
        with precision(_GOAL + close + guard + span):
            return variation(first, second, _GOAL * effort() + close)
    close = min(close, _CLOSEST)
    with precision(_GOAL + 2 * close + guard):
        whole = _integral(kind, first, second, _GOAL * effort() + 2 * close)
        if kind is Kind.KL:
            return whole
        return whole - 1 if kind is Kind.CHI_SQUARED else 1 - whole


def _kl_to_normal(first: Bell, second: Bell) -> arb:
    assert first.df is not None
    df, half = first.df, (first.df + 1) / 2
    mean_fall = (arb(half).digamma() - arb(df / 2).digamma()) * half
    second_moment = first.knee / (df - 2) + (first.loc - second.loc) ** 2
    return first.log_peak() - mean_fall - second.log_peak() + second_moment / second.knee


class _LogDensity:
    """A law's log density along a leg, which starts at 0 and runs to the right."""

    def __init__(self, law: Bell) -> None:
        self.normal = law.df is None
        self._df = fmpq(0) if law.df is None else law.df
        self._loc, self._knee, self._peak = arb(law.loc), arb(law.knee), law.log_peak()
        self._half, self._log_knee = arb((self._df + 1) / 2), self._knee.log()
        self._turn = float(arb(law.knee + law.loc**2).log() / 2)

    def at(self, x: acb, analytic: bool) -> acb:
        offset = x - self._loc
        reach = offset * offset / self._knee
        return self._peak - (reach if self.normal else (1 + reach).log(analytic) * self._half)

    def split(self, u: acb, analytic: bool) -> tuple[fmpq, acb]:
        """At x = e^u it is rest - rate * u. Rates are added up before they meet a wide ball."""
        if float(u.real) < self._turn:
            return fmpq(0), self.at(u.exp(), analytic)
        if self.normal:
            share = 1 - self._loc * (-u).exp()
            return fmpq(0), self._peak - (2 * u - self._log_knee).exp() * (share * share)
        return self._df + 1, self._rest((-u).exp(), analytic)

    def _rest(self, inverse: acb, analytic: bool) -> acb:
        share = 1 - self._loc * inverse
        inner = share * share + self._knee * inverse * inverse
        return self._peak - (inner.log(analytic) - self._log_knee) * self._half

    def tail(self, start: arb) -> "_Tail":
        x = start.exp()
        if self.normal:  # It is concave in u out here, so it lies under its tangent.
            rate = 2 * x * (x - self._loc) / self._knee
            return _Tail(self.at(acb(x), False).real + start, rate - 1)
        rest = self._rest(acb(within(1 / x)), False).real
        return _Tail(rest - start * self._df, arb(self._df))


@dataclass(frozen=True)
class _Tail:
    """The log density of u at start + t is in level - rate * t; a normal law's is below it."""

    level: arb
    rate: arb


def _integral(kind: Kind, first: Bell, second: Bell, goal: int) -> arb:
    """Of p log(p / q) for KL, and otherwise of p^s q^(1-s)."""
    left, right = sorted((first.loc, second.loc))
    legs: list[tuple[fmpq, int, fmpq | None]] = [(left, -1, None)]
    if left < right:
        legs += [(right, 1, None), (left, 1, (right - left) / 2), (right, -1, (right - left) / 2)]
    whole = arb(0)
    for origin, direction, length in legs:
        laws = first.seen_from(origin, direction), second.seen_from(origin, direction)
        whole += _Leg(kind, *laws, goal).integral(length)
        if not whole.is_finite():
            break
    return whole if left < right else 2 * whole


class _Leg:
    def __init__(self, kind: Kind, first: Bell, second: Bell, goal: int) -> None:
        self._kind, self._power = kind, kind.power
        self._ours, self._theirs = _LogDensity(first), _LogDensity(second)
        self._tolerance = arb(2) ** -goal
        self._width = first.width.min(second.width).mid()
        self._extent = extent(first, second)

    def integral(self, length: fmpq | None) -> arb:
        if length is not None and not self._width < length:
            return self._quadrature(self._by_distance, arb(0), arb(length))
        near = self._quadrature(self._by_distance, arb(0), self._width)
        if length is not None:
            return near + self._quadrature(self._by_log, self._width.log(), arb(length).log())
        for doubling in range(16):
            end = (self._extent.log() + 2**doubling).mid()
            tail = self._tail(end)
            if tail.rad() < self._tolerance * abs(tail).max(1):
                break
        return near + self._quadrature(self._by_log, self._width.log(), end) + tail

    def _quadrature(self, function: Callable[[acb, bool], acb], low: arb, high: arb) -> arb:
        return acb.integral(
            function,
            low,
            high,
            abs_tol=self._tolerance,
            rel_tol=self._tolerance,
            eval_limit=_MOST_EVALUATIONS * effort(),
            use_heap=True,
        ).real

    def _by_distance(self, x: acb, analytic: bool) -> acb:
        ours, theirs = self._ours.at(x, analytic), self._theirs.at(x, analytic)
        if self._kind is Kind.KL:
            return ours.exp() * (ours - theirs)
        return (ours * self._power + theirs * (1 - self._power)).exp()

    def _by_log(self, u: acb, analytic: bool) -> acb:
        rate, ours = self._ours.split(u, analytic)
        other_rate, theirs = self._theirs.split(u, analytic)
        if self._kind is Kind.KL:
            return (ours + u * (1 - rate)).exp() * (ours - theirs + u * (other_rate - rate))
        s = self._power
        return (ours * s + theirs * (1 - s) + u * (1 - rate * s - other_rate * (1 - s))).exp()

    def _tail(self, start: arb) -> arb:
        ours, theirs = self._ours.tail(start), self._theirs.tail(start)
        if self._kind is not Kind.KL:
            s = self._power
            rate = ours.rate * s + theirs.rate * (1 - s)
            value = (ours.level * s + theirs.level * (1 - s)).exp() / rate
            if not rate > 0:
                return arb.nan()
            return within(value) if self._ours.normal or self._theirs.normal else value
        mass = ours.level.exp() / ours.rate
        if not self._ours.normal:
            # Two products, as the level varies with t and the terms may differ in sign.
            return mass * (ours.level - theirs.level) + mass * (theirs.rate / ours.rate - 1)
        if not ours.level < 0:
            return arb.nan()
        own = 2 * (ours.level / 2).exp() / ours.rate  # As p |log p| <= sqrt(p) for p <= 1.
        return within(own + mass * (abs(theirs.level) + theirs.rate / ours.rate))
