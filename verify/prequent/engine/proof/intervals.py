"""Bound a formula over a box by the ends of each step's range.

A ball that should end at 0 reaches just past it, where a root is not defined. Exact ends do not,
so they serve at the edge of a function's domain, and tell which side of a kink a box is on.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TypeAlias

from flint import arb

from prequent_reference.exact.balls import ball

from ..formula import Step

Interval: TypeAlias = tuple[arb, arb]
Box: TypeAlias = tuple[tuple[float, float], ...]
_ZERO = arb(0)


class Undefined(Exception):
    """A step could not be shown to be finite on the whole box. The message is its operation."""


def _hull(*values: arb) -> Interval:
    if not all(map(arb.is_finite, values)):
        raise Undefined
    return min(map(arb.lower, values)), max(map(arb.upper, values))


def _monotone(function: Callable[[arb], arb]) -> Callable[[Interval], Interval]:
    """Its domain is an interval, so it is defined between any two points where it is."""
    return lambda x: _hull(function(x[0]), function(x[1]))


def _by_ball(function: Callable[[arb], arb]) -> Callable[[Interval], Interval]:
    return lambda x: _hull(function(x[0].union(x[1])))


def _wave(function: Callable[[arb], arb]) -> Callable[[Interval], Interval]:
    def bound(x: Interval) -> Interval:
        low, high = _by_ball(function)(x)
        return low.max(arb(-1)), high.min(arb(1))

    return bound


def _absolute(x: Interval) -> Interval:
    return _hull(abs(x[0]), abs(x[1]), *([_ZERO] if x[0] < 0 < x[1] else []))


def _divide(x: Interval, y: Interval) -> Interval:
    if y[0] <= 0 <= y[1]:
        raise Undefined
    return _hull(*(a / b for a in x for b in y))


def _power(base: Interval, exponent: Interval) -> Interval:
    """It is monotone in each argument, so the corners bound it."""
    if base[0] < 0 or (base[0] == 0 and exponent[0] <= 0):
        raise Undefined
    return _hull(*(a**b for a in base for b in exponent))


def _xlogx(x: Interval) -> Interval:
    lowest = arb(-1).exp()
    ends = (end if end == 0 else end * end.log() for end in x)
    return _hull(*ends, *([] if x[1] < lowest or x[0] > lowest else [-lowest]))


def positive_only(function: Callable[[arb], arb]) -> Callable[[arb], arb]:
    """The gamma function has poles among the negative numbers."""
    return lambda value: function(value) if value > 0 else arb.nan()


def expit(value: arb) -> arb:
    return 1 / (1 + (-value).exp())


def softplus(value: arb) -> arb:
    return value + (-value).exp().log1p() if value > 0 else value.exp().log1p()


MONOTONE: dict[str, Callable[[arb], arb]] = {
    "negative": arb.__neg__,
    "expit": expit,
    "softplus": softplus,
    "psi": positive_only(arb.digamma),
    **{
        name: getattr(arb, name.replace("arc", "a"))
        for name in (
            *("sqrt", "exp", "expm1", "log", "log1p", "sinh", "tanh", "erf", "erfc"),
            *("arcsin", "arctan", "arcsinh", "arctanh"),
        )
    },
}
_RULES: dict[str, Callable[..., Interval]] = {
    **{name: _monotone(function) for name, function in MONOTONE.items()},
    "add": lambda x, y: ((x[0] + y[0]).lower(), (x[1] + y[1]).upper()),
    "subtract": lambda x, y: ((x[0] - y[1]).lower(), (x[1] - y[0]).upper()),
    "multiply": lambda x, y: _hull(x[0] * y[0], x[0] * y[1], x[1] * y[0], x[1] * y[1]),
    "divide": _divide,
    "power": _power,
    "absolute": _absolute,
    "maximum": lambda x, y: (max(x[0], y[0]), max(x[1], y[1])),
    "cosh": lambda x: _monotone(arb.cosh)(_absolute(x)),
    "sin": _wave(arb.sin),
    "cos": _wave(arb.cos),
    "xlogx": _xlogx,
    "gammaln": _by_ball(positive_only(arb.lgamma)),
}


def _rule(step: Step) -> Callable[..., Interval]:
    value = _hull(ball(Fraction(step.value)))
    if step.operation == "constant":
        return lambda: value
    if step.operation == "real_power":
        return lambda x: _power(x, value)
    if step.operation == "whole_power":
        raised = _monotone(lambda end: end ** int(step.value))
        return raised if step.value % 2 else lambda x: raised(_absolute(x))
    return _RULES[step.operation]


class Ranges:
    """Call it with a box for the range of every step. The first steps are the variables."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._rules = [(_rule(s), s.operands) for s in steps if s.operation != "variable"]

    def __call__(self, box: Box) -> list[Interval]:
        found = [(arb(low), arb(high)) for low, high in box]
        try:
            for rule, operands in self._rules:
                found.append(rule(*[found[place] for place in operands]))
        except Undefined:
            raise Undefined(self._steps[len(found)].operation) from None
        return found
