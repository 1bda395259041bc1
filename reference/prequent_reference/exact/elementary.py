"""numpy's and scipy's elementwise functions on Arb's balls, by the names of their ufuncs."""

import math
import operator
from collections.abc import Callable

from flint import arb

from .balls import root, square, within

_LONGEST_PRODUCT = 64


def power(base: arb, exponent: arb) -> arb:
    # Arb's own is NaN for a ball that holds 0.
    if exponent.is_integer() and 0 <= exponent <= _LONGEST_PRODUCT:
        return math.prod([base] * int(float(exponent)), start=arb(1))
    if base.contains(0) and not base.is_exact() and exponent > 0:
        largest = base.abs_upper() ** exponent
        return within(largest) if exponent.is_integer() else arb(largest.union(0))
    return base**exponent


def _log(value: arb) -> arb:
    return arb.neg_inf() if value == 0 else value.log()


def _log1p(value: arb) -> arb:
    return value if value == arb.pos_inf() else value.log1p()


def _times(weight: arb, logarithm: arb) -> arb:
    return weight if weight == 0 else weight * logarithm


def _relative_entropy(x: arb, y: arb) -> arb:
    return _times(x, _log(x) - _log(y))


def _log_add_exp(x: arb, y: arb) -> arb:
    return x.max(y) + (-abs(x - y)).exp().log1p()


def _normal_cdf(x: arb) -> arb:
    return (-x / arb(2).sqrt()).erfc() / 2


def _log_beta(a: arb, b: arb) -> arb:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
FUNCTIONS: dict[str, Callable[..., arb]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": abs,
    "fabs": abs,
    "power": power,
    "float_power": power,
    "square": square,
    "reciprocal": lambda x: 1 / x,
    "sqrt": root,
    "cbrt": lambda x: x.sgn() * power(abs(x), arb(1) / 3),
    "hypot": lambda x, y: root(square(x) + square(y)),
    "maximum": arb.max,
    "minimum": arb.min,
    "fmax": arb.max,
    "fmin": arb.min,
    "sign": arb.sgn,
    "exp2": lambda x: 2**x,
    "log": _log,
    "log1p": _log1p,
    "log2": lambda x: _log(x) / arb(2).log(),
    "log10": lambda x: _log(x) / arb(10).log(),
    "logaddexp": _log_add_exp,
    **{name: getattr(arb, name) for name in ("exp", "expm1", "erf", "erfc", "gamma", *_CIRCULAR)},
    **{f"arc{name}": getattr(arb, f"a{name}") for name in _CIRCULAR},
    "gammaln": arb.lgamma,
    "psi": arb.digamma,
    "betaln": _log_beta,
    "beta": lambda a, b: _log_beta(a, b).exp(),
    "expit": lambda x: 1 / (1 + (-x).exp()),
    "log_expit": lambda x: -_log_add_exp(arb(0), -x),
    "logit": lambda p: _log(p) - _log(1 - p),
    "ndtr": _normal_cdf,
    "log_ndtr": lambda x: _normal_cdf(x).log(),
    "erfcx": lambda x: square(x).exp() * x.erfc(),
    "xlogy": lambda x, y: _times(x, _log(y)),
    "xlog1py": lambda x, y: _times(x, _log(1 + y)),
    "entr": lambda x: -_times(x, _log(x)),
    "rel_entr": _relative_entropy,
    "kl_div": lambda x, y: _relative_entropy(x, y) - x + y,
}
