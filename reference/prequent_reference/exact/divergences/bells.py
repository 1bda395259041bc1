"""Student's t and the normal law on the line, as one family with rigorous densities and tails."""

from dataclasses import dataclass, replace
from typing import Self

from flint import arb, ctx, fmpq

from ...models import StudentT
from ..balls import rational, square, within
from .common import magnitude
from .forms import Gaussian


@dataclass(frozen=True)
class Bell:
    """A t law with this squared scale, or a normal law if `df` is None."""

    df: fmpq | None
    loc: fmpq
    squared_scale: fmpq

    @classmethod
    def of(cls, law: StudentT | Gaussian) -> Self:
        if isinstance(law, Gaussian):
            return cls(None, law.mean[0, 0], law.cov[0, 0])
        return cls(rational(law.df), rational(law.loc), rational(law.scale) ** 2)

    def seen_from(self, origin: fmpq, direction: int = 1) -> Self:
        return replace(self, loc=(self.loc - origin) * direction)

    @property
    def knee(self) -> fmpq:
        """The density falls as (1 + x^2 / knee)^(-(df + 1) / 2), or as exp(-x^2 / knee)."""
        return self.squared_scale * (2 if self.df is None else self.df)

    @property
    def width(self) -> arb:
        """Of the peak."""
        return arb(min(self.knee, self.squared_scale)).sqrt()

    def moments(self) -> tuple[fmpq, fmpq]:
        """The mean and variance, for df > 2."""
        return self.loc, self.squared_scale if self.df is None else self.knee / (self.df - 2)

    def log_peak(self) -> arb:
        normal = -(arb.pi() * self.knee).log() / 2
        if self.df is None:
            return normal
        with ctx.workprec(ctx.prec + magnitude(self.df) + 16):
            return normal + arb((self.df + 1) / 2).lgamma() - arb(self.df / 2).lgamma()

    def fall(self, x: arb) -> arb:
        """The log density at the peak, less that at x."""
        reach = square(x - self.loc) / self.knee
        return reach if self.df is None else reach.log1p() * ((self.df + 1) / 2)

    def cdf(self, x: arb) -> arb:
        """With an absolute error of about the working precision."""
        offset = x - self.loc
        reach, density = square(offset) / self.knee, (self.log_peak() - self.fall(x)).exp()
        side = offset.sgn()
        # Mills's bound on the tail, which spares the series where they are long.
        stretch = 1 if self.df is None else 1 + reach
        beyond = density * stretch * self.squared_scale / abs(offset)
        if beyond < arb(2) ** -ctx.prec:
            return (1 + side) / 2 + within(beyond)
        if self.df is None:
            return (1 + (offset / arb(self.knee).sqrt()).erf()) / 2
        # Both series have positive terms, and an argument of at most about 1/2.
        top = (self.df + 1) / 2
        if reach > 1:
            series = _gauss_series(top, self.df / 2 + 1, 1 / (1 + reach))
            return (1 + side) / 2 - density * offset * series / self.df
        return 0.5 + density * offset * _gauss_series(top, fmpq(3, 2), reach / (1 + reach))


def _gauss_series(top: fmpq, bottom: fmpq, x: arb) -> arb:
    """2F1(top, 1; bottom; x). Arb's own gives up when `top` is huge and the terms rise for long."""
    whole, term, a, b = arb(0), arb(1), arb(top), arb(bottom)
    small = arb(2) ** -ctx.prec
    for k in range(8 * ctx.prec):
        ratio = x * (a + k) / (b + k)
        # The ratios are monotone, with the limit x.
        if term < small * whole and ratio < 0.75 and x < 0.75:
            return whole + within(4 * term)
        whole, term = whole + term, term * ratio
    return arb.nan()


def extent(first: Bell, second: Bell) -> arb:
    """A distance from either centre past which both laws are in their tails."""
    return 2 * (arb(max(first.knee, second.knee)).sqrt() + abs(first.loc - second.loc))


def closeness(first: Bell, second: Bell) -> int:
    """About -log2 of the Hellinger distance, from the Fisher information. It only sets goals."""
    least_df = min(law.df for law in (first, second) if law.df is not None)
    narrow, wide = sorted((first.squared_scale, second.squared_scale))
    ours, theirs = (fmpq(0) if law.df is None else 1 / law.df for law in (first, second))
    squared = (
        (first.loc - second.loc) ** 2 / wide
        + (1 - narrow / wide) ** 2 * min(least_df, fmpq(1))
        + ((ours - theirs) / (1 + max(ours, theirs))) ** 2
    )
    return magnitude(1 / squared) // 2 + 2
