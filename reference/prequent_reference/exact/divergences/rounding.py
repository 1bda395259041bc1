"""Neighbours of a law whose fields were rounded, which show how much the rounding can matter."""

from collections.abc import Iterator
from dataclasses import replace

from flint import fmpq, fmpq_mat

from .forms import Atoms, Form, Gaussian, merged

_ROUNDING = fmpq(1, 2**52)
# Coordinates move in this many groups, which bounds the cost in a high dimension.
_GROUPS = 4


def neighbours(form: Form, rounded: frozenset[str], other: Form) -> Iterator[Form]:
    """Laws a rounding away, one for each way in which rounding can move this one.

    Atoms stay where they are stored: no divergence is continuous in their places.
    """
    if isinstance(form, Atoms) and rounded & {"p", "weights"}:
        theirs = other.masses if isinstance(other, Atoms) else {}
        # Moving away from the other law does the most; ties take turns.
        raised = [
            mass > theirs[point] if theirs.get(point, mass) != mass else place % 2 == 0
            for place, (point, mass) in enumerate(form.masses.items())
        ]
        masses = zip(form.masses.values(), raised, strict=True)
        weights = [mass * (1 + (_ROUNDING if up else -_ROUNDING)) for mass, up in masses]
        yield merged(list(form.masses), weights)
    if not isinstance(form, Gaussian):
        return
    size = form.mean.nrows()
    for group in range(min(size, _GROUPS)):
        mean, cov = fmpq_mat(form.mean), fmpq_mat(form.cov)
        for i in range(group, size, _GROUPS):
            mean[i, 0] *= 1 + size * _ROUNDING
            cov[i, i] *= 1 + 2 * size * _ROUNDING  # These outweigh any error off the diagonal.
        if "mean" in rounded:
            yield replace(form, mean=mean)
        if rounded - {"mean"}:
            yield replace(form, cov=cov)
