"""Series over the counts whose terms rise and then fall, cut to a window with bounded tails."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from flint import arb, ctx, fmpq

from ...models import InputError, NegativeBinomial
from ..balls import rational
from .common import magnitude

# On each side of the largest term.
MOST_TERMS = 50_000
# A window at its longest is accepted if it leaves out this little, though more bits were asked.
_LEAST_BITS = 60
_SPARE_BITS = 32


@dataclass(frozen=True)
class Terms:
    """The masses of a negative binomial law with p < 1."""

    n: fmpq
    p: fmpq

    @classmethod
    def of(cls, law: NegativeBinomial) -> Self:
        return cls(rational(law.n), rational(law.p))

    @property
    def mean(self) -> fmpq:
        return self.n * (1 - self.p) / self.p

    @property
    def var(self) -> fmpq:
        return self.mean / self.p

    def log(self, k: int) -> arb:
        with ctx.workprec(ctx.prec + magnitude(self.n + k) + 16):
            ways = arb(self.n + k).lgamma() - arb(self.n).lgamma() - arb(k + 1).lgamma()
            return ways + arb(self.p).log() * self.n + arb(-self.p).log1p() * k

    def ratio(self, k: int) -> fmpq:
        """Of term k + 1 to term k."""
        return (1 - self.p) * (self.n + k) / (k + 1)

    def window(self) -> "Window":
        return Window.around_mode(self.log, self.ratio, 1 - self.p)

    def over(self, counts: range) -> Iterator[arb]:
        mass, n, failure = self.log(counts.start).exp(), arb(self.n), arb(1 - self.p)
        for k in counts:
            yield mass
            mass = mass * failure * (n + k) / (k + 1)


@dataclass(frozen=True)
class Window:
    """The counts that matter to a series.

    Attributes:
        below: A bound on the sum of the terms before the window.
        above: The same for those after it. The j-th of them, from 0, is at most
            above (1 - decay) decay^j.
    """

    counts: range
    below: arb
    above: arb
    decay: fmpq

    @classmethod
    def around_mode(
        cls, log: Callable[[int], arb], ratio: Callable[[int], fmpq], limit: fmpq
    ) -> Self:
        """The ratio of neighbouring terms must have no interior maximum and a limit below 1."""
        mode = first_count(lambda k: ratio(k) < 1)
        peak = log(mode)

        def below(k: int) -> arb:
            return log(k).exp() * k

        def above(k: int) -> arb:
            return log(k).exp() / (1 - max(ratio(k), limit))

        def reach(left_out: Callable[[int], arb]) -> int:
            wanted, steps = peak.exp() * arb(2) ** (_SPARE_BITS - ctx.prec), 8
            while steps < MOST_TERMS and not left_out(steps) < wanted:
                steps = min(steps * 3 // 2, MOST_TERMS)
            if not left_out(steps) < peak.exp() * 2.0**-_LEAST_BITS:
                raise InputError(
                    "first and second",
                    "a negative binomial law is too spread out: its series needs more than the "
                    f"limit of {MOST_TERMS} terms on a side of the mode",
                )
            return steps

        stop = mode + reach(lambda steps: above(mode + steps))
        start = max(0, mode - reach(lambda steps: below(max(0, mode - steps))))
        return cls(range(start, stop), below(start), above(stop), max(ratio(stop), limit))


def first_count(holds: Callable[[int], bool], start: int = 0) -> int:
    """The first count from `start` on at which a condition holds, as it does ever after."""
    low, step = start - 1, 1
    while not holds(low + step):
        low, step = low + step, 2 * step
    high = low + step
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
