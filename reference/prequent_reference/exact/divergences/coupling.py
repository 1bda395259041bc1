"""W2 on the line for the laws with unbounded tails: Student's t and the negative binomial."""

import math

import numpy as np
from flint import arb, ctx, fmpq

from ...models import Discrete, InputError, NegativeBinomial, StudentT
from ..balls import precision, rational, root, square, total, within
from ..enclosure import Enclosure
from ..line import LineLaw, line_wasserstein, quantiles_of
from .bells import Bell
from .common import tight
from .forms import Atoms, Form, Gaussian, merged
from .quantiles import bell_to_bell, bell_to_bounded
from .series import Terms

MOST_ATOMS_AGAINST_LINE_LAW = 5000


def monotone_cost(first: Atoms, second: Atoms) -> fmpq:
    """On the line the monotone coupling is optimal, and its cost is a rational number."""
    ours, theirs = first.ordered(), second.ordered()
    cost = fmpq(0)
    while ours and theirs:
        (x, supply), (y, demand) = ours.pop(), theirs.pop()
        moved = min(supply, demand)
        cost += moved * (x - y) ** 2
        if supply > moved:
            ours.append((x, supply - moved))
        if demand > moved:
            theirs.append((y, demand - moved))
    return cost


def with_tails(first: Form, second: Form) -> Enclosure:
    """W2 between laws on the line, of which one at least is a t or a negative binomial law."""
    if type(first) is type(second) and first == second:
        return Enclosure(0.0)
    if isinstance(first, StudentT) and isinstance(second, StudentT) and first.df == second.df:
        return _same_shape(first, second)
    if any(isinstance(law, StudentT) and law.df <= 2 for law in (first, second)):
        return Enclosure(math.inf)
    for one, other in ((first, second), (second, first)):
        if isinstance(one, Atoms) and len(one.masses) == 1 and not isinstance(other, LineLaw):
            (place, _), (mean, var) = _moments(one), _moments(other)
            with precision():
                return Enclosure.of(arb((place - mean) ** 2 + var).sqrt())
    with precision(192):
        (ours, our_error), (theirs, their_error) = _finite(first), _finite(second)
        return _between(ours, theirs) + Enclosure.of(within(our_error + their_error))


def _same_shape(first: StudentT, second: StudentT) -> Enclosure:
    df, stretch = rational(first.df), rational(first.scale) - rational(second.scale)
    if stretch and df <= 2:
        return Enclosure(math.inf)
    spread = stretch**2 * df / (df - 2) if stretch else 0
    squared = (rational(first.loc) - rational(second.loc)) ** 2 + spread
    return Enclosure.of(tight(lambda: arb(squared).sqrt()))


def _moments(law: Atoms | Gaussian | StudentT | NegativeBinomial) -> tuple[fmpq, fmpq]:
    if isinstance(law, NegativeBinomial):
        return Terms.of(law).mean, Terms.of(law).var
    exact = law if isinstance(law, Atoms) else Bell.of(law)
    return exact.moments()


def _finite(law: Form) -> tuple[Atoms | Gaussian | StudentT | LineLaw, arb]:
    """A negative binomial law as finitely many rational masses, and a bound on W2 between them.

    W2^2 is at most twice the integral of (x - c)^2 against |P - Q|, for any c.
    """
    if not isinstance(law, NegativeBinomial):
        return law, arb(0)
    terms = Terms.of(law)
    window, unit = terms.window(), 2**ctx.prec
    counts = window.counts
    if counts.stop > 2**53:
        raise InputError("first and second", "a negative binomial law has counts past 2^53")
    exact = list(terms.over(counts))
    weights = [int((mass * unit).mid().floor().unique_fmpz() or 0) for mass in exact]
    weights[weights.index(max(weights))] += unit - sum(weights)
    masses = [fmpq(weight, unit) for weight in weights]
    moved = total(abs(p - q) for p, q in zip(exact, masses, strict=True)) * len(counts) ** 2
    moved += window.below * counts.start**2
    moved += window.above * square(len(counts) + 2 / arb(1 - window.decay))
    return merged([(float(k),) for k in counts], masses), root(2 * moved)


def _between(
    first: Atoms | Gaussian | StudentT | LineLaw, second: Atoms | Gaussian | StudentT | LineLaw
) -> Enclosure:
    if isinstance(first, Gaussian | StudentT):
        if isinstance(second, Gaussian | StudentT):
            return bell_to_bell(Bell.of(first), Bell.of(second))
        return bell_to_bounded(Bell.of(first), second)
    if isinstance(second, Gaussian | StudentT):
        return bell_to_bounded(Bell.of(second), first)
    if isinstance(first, Atoms) and isinstance(second, Atoms):
        return Enclosure.of(arb(monotone_cost(first, second)).sqrt())
    laws = _in_floats(first), _in_floats(second)
    distance = line_wasserstein(*map(quantiles_of, laws))
    # float64 cannot tell apart the levels nearest 1, and the far counts lie there.
    span = max(float(np.ptp(law.points)) for law in laws if isinstance(law, Discrete))
    return Enclosure.of(root(square(distance.ball()) + arb(0, 2.0**-51 * span**2)), rigorous=False)


def _in_floats(law: Atoms | LineLaw) -> Discrete | LineLaw:
    if isinstance(law, LineLaw):
        return law
    kept = {x: float(mass) for x, mass in law.masses.items() if float(mass) > 1e-30}
    if len(kept) > MOST_ATOMS_AGAINST_LINE_LAW:
        limit = f"at most {MOST_ATOMS_AGAINST_LINE_LAW} counts"
        raise InputError("first and second", f"against a LineLaw, a law may spread over {limit}")
    return Discrete(list(kept), list(kept.values()))
