"""Divergences that are finite sums: at least one of the laws has finitely many atoms."""

from collections.abc import Sequence
from typing import TypeVar

from flint import arb, fmpq

from ...models import NegativeBinomial
from ..balls import square, total
from .common import Kind, tight
from .forms import Atoms
from .series import Terms

_Mass = TypeVar("_Mass", arb, fmpq)


def between_atoms(kind: Kind, first: Atoms, second: Atoms) -> arb:
    ours, theirs, none = first.masses, second.masses, fmpq(0)
    if not kind.bounded and not ours.keys() <= theirs.keys():
        return arb.pos_inf()
    if ours.keys().isdisjoint(theirs):
        return kind.singular()
    pairs = [(mass, theirs[point]) for point, mass in ours.items() if point in theirs]
    unshared = 2 - sum((p + q for p, q in pairs), none)
    if kind is Kind.VARIATION:
        return tight(lambda: arb(sum((abs(p - q) for p, q in pairs), unshared) / 2))
    return tight(lambda: _summed(kind, pairs, arb(unshared)))


def atoms_against_counts(kind: Kind, first: Atoms, second: NegativeBinomial) -> arb:
    counts = {int(x): mass for (x,), mass in first.masses.items() if x >= 0 and x.is_integer()}
    if not counts or (not kind.bounded and len(counts) < len(first.masses)):
        return kind.singular()
    terms = Terms.of(second)

    def compute() -> arb:
        pairs = [(arb(mass), terms.log(k).exp()) for k, mass in counts.items()]
        return _summed(kind, pairs, 2 - total(p + q for p, q in pairs))

    def from_logarithms() -> arb:  # A mass far out in the tail is too small even for Arb.
        return total(mass * (arb(mass).log() - terms.log(k)) for k, mass in counts.items())

    return tight(from_logarithms if kind is Kind.KL else compute)


def _summed(kind: Kind, pairs: Sequence[tuple[_Mass, _Mass]], unshared: arb) -> arb:
    """From the masses on shared atoms, and all that the two laws have elsewhere.

    No term is negative, so the sum is as tight as its terms.
    """
    if kind is Kind.VARIATION:
        return (total(abs(p - q) for p, q in pairs) + unshared) / 2
    if kind is Kind.SQUARED_HELLINGER:
        gaps = (arb(p - q) / (arb(p).sqrt() + arb(q).sqrt()) for p, q in pairs)
        return (total(map(square, gaps)) + unshared) / 2
    if kind is Kind.CHI_SQUARED:
        return total(square(arb(p - q)) / q for p, q in pairs) + unshared
    return total(arb(p / q).log() * p - (p - q) for p, q in pairs) + unshared
