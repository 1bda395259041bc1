"""Record code that was written for floats as a formula, which a proof can bound.

A formula is a list of steps, each an operation on earlier steps. Whatever would need the value of
a variable, such as `if` or `float()`, raises `Unprovable`.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from numbers import Rational, Real
from typing import Any, NamedTuple, NoReturn

import numpy as np

from prequent_reference.exact import Enclosure

from .stand_ins import StandIn

# Whole powers up to this are defined for negative numbers too.
_LARGEST_POWER = 1024
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_NO_LIMIT = {"maximum": -math.inf, "minimum": math.inf}
IDENTITY = "they use pq.close; for a proof, bound abs(got - exact) as an inequality"
_BRANCH = (
    "they compare a variable, as `if`, max, min and np.where do; "
    "use np.maximum, np.minimum and abs, or split the box"
)


class Unprovable(BaseException):
    """The sides cannot be written as a formula. The user's `except Exception` must not catch it."""


class Step(NamedTuple):
    """`operands` are earlier steps. `value` is a constant, a power or a variable's place."""

    operation: str
    operands: tuple[int, ...] = ()
    value: Fraction | int = 0


class Tape:
    """Steps in the order of their making. Equal steps are made once.

    Attributes:
        variables: The first steps.
        refusal: The first thing that could not be recorded, even if the code went on.
    """

    def __init__(self, variables: int, most_steps: float = math.inf) -> None:
        self.steps: list[Step] = []
        self._places: dict[Step, int] = {}
        self._most_steps = most_steps
        self.variables = [self.record("variable", value=place) for place in range(variables)]
        self.refusal: Unprovable | None = None

    def record(self, operation: str, *operands: "Formula", value: Fraction | int = 0) -> "Formula":
        step = Step(operation, tuple(operand.place for operand in operands), value)
        if step not in self._places:
            if len(self.steps) >= self._most_steps:
                self.refuse(f"they take more than {self._most_steps:,} operations")
            self._places[step] = len(self.steps)
            self.steps.append(step)
        return Formula(self, self._places[step])

    def formula(self, operand: Any) -> "Formula":
        """A float stands for exactly the number that it holds."""
        if isinstance(operand, np.generic):
            operand = operand.item()
        if isinstance(operand, Formula):
            if operand.tape is not self:
                self.refuse("they use a value that was kept from an earlier call")
            return operand
        if isinstance(operand, Enclosure) and operand.radius == 0 and operand.rigorous:
            operand = operand.mid
        if not isinstance(operand, Rational | float):
            self.refuse(f"they use a {type(operand).__name__} where a plain number is needed")
        if isinstance(operand, float) and not math.isfinite(operand):
            self.refuse(f"they use the constant {operand}")
        return self.record("constant", value=Fraction(operand))

    def refuse(self, cause: str) -> NoReturn:
        refusal = Unprovable(cause)
        self.refusal = self.refusal or refusal
        raise refusal


def _operator(name: str, swapped: bool = False) -> Callable[["Formula", Any], "Formula"]:
    def method(self: "Formula", other: Any) -> "Formula":
        if isinstance(other, np.ndarray):
            return NotImplemented  # type: ignore[no-any-return]
        return self.apply(name, *((other, self) if swapped else (self, other)))

    return method


def _refusing(cause: str) -> Callable[..., NoReturn]:
    def method(self: "Formula", *_: Any) -> NoReturn:
        self.tape.refuse(cause)

    return method


class Formula(StandIn):
    """Stands in for a float while the sides are recorded."""

    def __init__(self, tape: Tape, place: int) -> None:
        self.tape, self.place = tape, place

    @property
    def step(self) -> Step:
        return self.tape.steps[self.place]

    def apply(self, name: str, *operands: Any) -> "Formula":
        if name in _COMPARISONS:
            self.tape.refuse(_BRANCH)
        if name not in FUNCTIONS:
            self.tape.refuse(f"they call {name}, a function that the proof does not know")
        if name in _NO_LIMIT:
            kept = [a for a in operands if not (isinstance(a, float) and a == _NO_LIMIT[name])]
            operands = (kept[0], kept[-1]) if kept else operands
        return FUNCTIONS[name](*map(self.tape.formula, operands))

    def __getattr__(self, name: str) -> Callable[..., "Formula"]:
        return partial(self.apply, name, self) if name in FUNCTIONS else super().__getattr__(name)

    def __repr__(self) -> str:
        return "a variable of the proof"

    def __neg__(self) -> "Formula":
        return self.apply("negative", self)

    def __abs__(self) -> "Formula":
        return self.apply("absolute", self)

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", swapped=True)
    __mod__, __floordiv__ = _operator("remainder"), _operator("floor_divide")
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __bool__ = _refusing(_BRANCH)
    __hash__ = _refusing("they use a variable as a key, as a cache does")
    __float__ = __int__ = __index__ = __complex__ = __round__ = _refusing(
        "they turn a variable into a plain number, as float() does; use numpy's functions"
    )


Real.register(Formula)  # So that `np.isscalar` sends it the way of a float.


def _maximum(first: Formula, second: Formula) -> Formula:
    return first if first.place == second.place else first.tape.record("maximum", first, second)


def _basic(name: str) -> Callable[..., Formula]:
    return lambda *operands: operands[0].tape.record(name, *operands)


def _multiply(first: Formula, second: Formula) -> Formula:
    if first.place == second.place:  # Known as a square, it is never negative.
        return first.tape.record("whole_power", first, value=2)
    return _basic("multiply")(first, second)


def _power(base: Formula, exponent: Formula) -> Formula:
    if exponent.step.operation != "constant":
        return _basic("power")(base, exponent)
    power = Fraction(exponent.step.value)
    if power.denominator != 1 or abs(power) > _LARGEST_POWER:
        return base.tape.record("real_power", base, value=power)
    whole = base.tape.record("whole_power", base, value=abs(int(power)))
    return whole if int(power) >= 0 else 1 / whole


def _constant_log(like: Formula, value: int) -> Formula:
    return like.tape.formula(value).log()


def _times_log(weight: Formula, argument: Formula) -> Formula:
    return weight.xlogx() if weight.place == argument.place else weight * argument.log()


def _relative_entropy(x: Formula, y: Formula) -> Formula:
    return x.xlogx() - x * y.log()


def _log_beta(a: Formula, b: Formula) -> Formula:
    return a.gammaln() + b.gammaln() - (a + b).gammaln()


def _normal_cdf(x: Formula) -> Formula:
    return (-x / x.tape.formula(2).sqrt()).erfc() / 2


_BASIC = (
    "add subtract divide negative absolute sqrt exp expm1 log log1p sin cos sinh cosh "
    "tanh arcsin arctan arcsinh arctanh erf erfc expit softplus xlogx gammaln psi"
)
FUNCTIONS: dict[str, Callable[..., Formula]] = {
    **{name: _basic(name) for name in _BASIC.split()},
    "multiply": _multiply,
    "maximum": _maximum,
    "power": _power,
    "float_power": _power,
    "positive": lambda x: x,
    "fabs": abs,
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "hypot": lambda x, y: (x**2 + y**2).sqrt(),
    "minimum": lambda x, y: -(-x).maximum(-y),
    "fmax": lambda x, y: x.maximum(y),
    "fmin": lambda x, y: x.minimum(y),
    "exp2": lambda x: 2**x,
    "log2": lambda x: x.log() / _constant_log(x, 2),
    "log10": lambda x: x.log() / _constant_log(x, 10),
    "logaddexp": lambda x, y: x + (y - x).softplus(),
    "tan": lambda x: x.sin() / x.cos(),
    "arccos": lambda x: x.tape.formula(1).arcsin() - x.arcsin(),
    "arccosh": lambda x: (x + (x - 1).sqrt() * (x + 1).sqrt()).log(),
    "log_expit": lambda x: -(-x).softplus(),
    "logit": lambda p: p.log() - (1 - p).log(),
    "ndtr": _normal_cdf,
    "log_ndtr": lambda x: _normal_cdf(x).log(),
    "erfcx": lambda x: (x**2).exp() * x.erfc(),
    "gamma": lambda x: x.gammaln().exp(),
    "betaln": _log_beta,
    "beta": lambda a, b: _log_beta(a, b).exp(),
    "xlogy": _times_log,
    "xlog1py": lambda x, y: _times_log(x, 1 + y),
    "entr": lambda x: -x.xlogx(),
    "rel_entr": _relative_entropy,
    "kl_div": lambda x, y: _relative_entropy(x, y) - x + y,
}
