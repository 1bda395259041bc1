"""A formula with no kinks, and its first and second derivatives, on Arb's balls."""

import operator
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from flint import arb

from prequent_reference.exact.balls import ball
from prequent_reference.exact.elementary import power

from ..formula import Formula, Step, Tape
from .intervals import MONOTONE, positive_only


def _bell(x: Formula) -> Formula:
    """The derivative of erf."""
    return (-(x**2)).exp() * (2 / x.tape.formula(1).arcsin()).sqrt()


def _zeta(order: int, x: Formula) -> Formula:
    """Hurwitz's function, which gives the derivatives of psi."""
    return x.tape.record("zeta", x, value=order)


def _raised(x: Formula, exponent: Fraction | int) -> Formula:
    return x if exponent == 1 else x**exponent


# The derivative of y = f(x), from x and y.
_SLOPES: dict[str, Callable[[Formula, Formula], Formula]] = {
    "sqrt": lambda x, y: 0.5 / y,
    "exp": lambda x, y: y,
    "expm1": lambda x, y: x.exp(),
    "log": lambda x, y: 1 / x,
    "log1p": lambda x, y: 1 / (1 + x),
    "sin": lambda x, y: x.cos(),
    "cos": lambda x, y: -x.sin(),
    "sinh": lambda x, y: x.cosh(),
    "cosh": lambda x, y: x.sinh(),
    "tanh": lambda x, y: 1 - y**2,
    "arcsin": lambda x, y: 1 / (1 - x**2).sqrt(),
    "arctan": lambda x, y: 1 / (1 + x**2),
    "arcsinh": lambda x, y: 1 / (1 + x**2).sqrt(),
    "arctanh": lambda x, y: 1 / (1 - x**2),
    "erf": lambda x, y: _bell(x),
    "erfc": lambda x, y: -_bell(x),
    "expit": lambda x, y: 0.25 - (y - 0.5) ** 2,
    "softplus": lambda x, y: x.expit(),
    "xlogx": lambda x, y: 1 + x.log(),
    "gammaln": lambda x, y: x.psi(),
    "psi": lambda x, y: _zeta(2, x),
    "zeta": lambda x, y: -y.step.value * _zeta(int(y.step.value) + 1, x),
    "whole_power": lambda x, y: y.step.value * _raised(x, max(int(y.step.value) - 1, 0)),
    "real_power": lambda x, y: y.step.value * x ** (y.step.value - 1),
}


def _times(slope: Formula | None, factor: Callable[[], Formula]) -> Formula | None:
    """None stands for a derivative that is 0, whose factor need not even be defined."""
    if slope is None:
        return None
    return factor() if slope.step == Step("constant", (), 1) else slope * factor()


def _plus(first: Formula | None, second: Formula | None, sign: int = 1) -> Formula | None:
    if second is None:
        return first
    if first is None:
        return second if sign > 0 else -second
    return first + second if sign > 0 else first - second


def _slope(y: Formula, slopes: Sequence[Formula | None]) -> Formula | None:
    """The derivative of a step, from those of its operands."""
    a, b = (Formula(y.tape, y.step.operands[k]) for k in (0, -1))
    da, db = slopes[0], slopes[-1]
    match y.step.operation:
        case "add":
            return _plus(da, db)
        case "subtract":
            return _plus(da, db, -1)
        case "negative":
            return _plus(None, da, -1)
        case "multiply":
            return _plus(_times(da, lambda: b), _times(db, lambda: a))
        case "divide":
            above = _plus(da, _times(db, lambda: y), -1)
            return None if above is None else above / b
        case "power":
            return _plus(_times(da, lambda: b * a ** (b - 1)), _times(db, lambda: y * a.log()))
        case name:
            return _times(da, lambda: _SLOPES[name](a, y))


def _derivatives(tape: Tape, of: Sequence[int], variable: int) -> list[int]:
    slopes: dict[int, Formula | None] = {}
    for place in needed_for(tape.steps, of):
        if operands := tape.steps[place].operands:
            slopes[place] = _slope(Formula(tape, place), [slopes[k] for k in operands])
        else:
            slopes[place] = tape.formula(1) if place == variable else None
    return [(tape.formula(0) if (s := slopes[place]) is None else s).place for place in of]


def needed_for(steps: Sequence[Step], results: Iterable[int]) -> list[int]:
    needed = set(results)
    for place in range(max(needed), -1, -1):
        if place in needed:
            needed.update(steps[place].operands)
    return sorted(needed)


def _decreasing(function: Callable[[arb], arb], x: arb) -> arb:
    return function(x.lower()).union(function(x.upper()))


_OPERATIONS: dict[str, Callable[..., arb]] = MONOTONE | {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": lambda base, exponent: base**exponent if base > 0 else arb.nan(),
    "sin": arb.sin,
    "cos": arb.cos,
    "cosh": arb.cosh,
    "xlogx": lambda x: x * x.log(),
    "gammaln": positive_only(arb.lgamma),
}


def _operation(step: Step) -> Callable[..., arb]:
    value = ball(Fraction(step.value))
    match step.operation:
        case "whole_power" if step.value == 2:
            return lambda x: x * x
        case "whole_power":
            return lambda x: power(x, value)
        case "real_power":
            return positive_only(lambda x: x**value)
        case "zeta":
            return positive_only(partial(_decreasing, value.zeta))
    return _OPERATIONS[step.operation]


class _Program:
    """The steps that some results need. Those with no variable in them are done once."""

    def __init__(self, steps: Sequence[Step], results: Sequence[int], variables: int) -> None:
        self._results, self._start = results, [arb(0)] * len(steps)
        self._steps: list[tuple[int, Callable[..., arb], int, int | None]] = []
        varying = set(range(variables))
        for place in needed_for(steps, results):
            step = steps[place]
            if step.operation == "constant":
                self._start[place] = ball(Fraction(step.value))
            elif varying.intersection(step.operands):
                varying.add(place)
                first, second = (*step.operands, None)[:2]
                self._steps.append((place, _operation(step), int(first or 0), second))
            elif step.operands:
                self._start[place] = _operation(step)(*(self._start[k] for k in step.operands))

    def __call__(self, point: Sequence[arb]) -> list[arb] | None:
        """None unless every step is finite."""
        found = [*point, *self._start[len(point) :]]
        for place, operation, a, b in self._steps:
            found[place] = operation(found[a]) if b is None else operation(found[a], found[b])
        return [found[k] for k in self._results] if all(map(arb.is_finite, found)) else None


class Expansion(NamedTuple):
    """The value and gradient at a box's centre, and the gradient and Hessian over all of it."""

    value: arb
    gradient: list[arb]
    slopes: list[arb]
    hessian: list[list[arb]]

    def plus(self, multiplier: float, other: "Expansion") -> "Expansion":
        factor = arb(multiplier)

        def added(ours: Sequence[arb], theirs: Sequence[arb]) -> list[arb]:
            return [a + factor * b for a, b in zip(ours, theirs, strict=True)]

        return Expansion(
            self.value + factor * other.value,
            added(self.gradient, other.gradient),
            added(self.slopes, other.slopes),
            [added(*rows) for rows in zip(self.hessian, other.hessian, strict=True)],
        )


class Smooth:
    """`result` is a step of the tape, whose first steps are the variables."""

    def __init__(self, tape: Tape, result: int, variables: int) -> None:
        gradient = [_derivatives(tape, [result], k)[0] for k in range(variables)]
        lower = [p for k in range(variables) for p in _derivatives(tape, gradient[: k + 1], k)]
        self._at_centre = _Program(tape.steps, [result, *gradient], variables)
        self._over_box = _Program(tape.steps, [result, *gradient, *lower], variables)
        # Where each entry of the symmetric matrix stands among the results.
        self._rows = [
            [1 + variables + max(i, j) * (max(i, j) + 1) // 2 + min(i, j) for j in range(variables)]
            for i in range(variables)
        ]

    def expand(self, centre: Sequence[arb], box: Sequence[arb]) -> Expansion | None:
        """None if it could not be shown to be twice differentiable on the box."""
        if (wide := self._over_box(box)) is None or (sharp := self._at_centre(centre)) is None:
            return None
        hessian = [[wide[place] for place in row] for row in self._rows]
        return Expansion(sharp[0], sharp[1:], wide[1 : len(sharp)], hessian)
