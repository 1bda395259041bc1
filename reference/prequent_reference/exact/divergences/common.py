"""What the methods share: the kinds of divergence, and the search for enough bits."""

from collections.abc import Callable
from enum import Enum, auto

from flint import arb, fmpq

from ..balls import precision

# The last is enough for the square of the smallest float64 beside the square of the largest.
_BITS = (128, 256, 768, 2304, 4608)
_ACCURATE_BITS = 58


class Kind(Enum):
    KL = auto()
    VARIATION = auto()
    SQUARED_HELLINGER = auto()
    CHI_SQUARED = auto()

    @property
    def bounded(self) -> bool:
        """Whether it is symmetric and at most 1. The other two need absolute continuity."""
        return self in (Kind.VARIATION, Kind.SQUARED_HELLINGER)

    @property
    def power(self) -> fmpq:
        """The s for which Hellinger or chi-squared follows from the integral of p^s q^(1-s)."""
        return fmpq(2) if self is Kind.CHI_SQUARED else fmpq(1, 2)

    def from_log_integral(self, logarithm: arb) -> arb:
        return logarithm.expm1() if self is Kind.CHI_SQUARED else -logarithm.expm1()

    def singular(self) -> arb:
        """The value for laws that share no mass."""
        return arb(1) if self.bounded else arb.pos_inf()


def tight(compute: Callable[[], arb]) -> arb:
    """Run `compute` with ever more bits until its ball is tight beside its own size.

    `balls.refined` gives up on a ball that holds 0 twice running, as that of nearly equal laws
    does. This goes on for as long as the radius shrinks.
    """
    previous = arb.pos_inf()
    for bits in _BITS:
        with precision(bits):
            value = compute()
        if value.is_exact() or value.rel_accuracy_bits() >= _ACCURATE_BITS:
            break
        if previous / 2 < value.rad() < 2.0**-10:
            break
        previous = value.rad()
    return value


def magnitude(value: arb | fmpq) -> int:
    """About log2 of the size, or 0 if the size is below 1."""
    mantissa, exponent = arb(value).abs_upper().man_exp()
    return max(0, int(mantissa.bit_length() + exponent))
