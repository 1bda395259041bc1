"""Estimated divergences where a law is a `LineLaw`, by float64 quadrature.

Clipping puts an atom at each wall. Where a window ends because the density has faded, `shape`
carries the density on; where it ends abruptly, so does the law.
"""

import math
from dataclasses import replace

import numpy as np

from ...models import Floats, InputError, NegativeBinomial, StudentT
from ..balls import effort
from ..enclosure import Enclosure
from ..line import LineLaw, crossings, gauss_rule, subdivided, total_variation
from .common import Kind
from .forms import Form, Gaussian
from .profiles import Profile, profile_of

_ROUNDING = 64 * float(np.finfo(float).eps)
# Less mass than this on one side of an edge may come from the rounding of the edge.
_NEGLIGIBLE = 1e-12


def with_line_law(kind: Kind, first: Form, second: Form) -> Enclosure:
    walls = [x for law in (first, second) if isinstance(law, LineLaw) for x in law.clip]
    with np.errstate(all="ignore"):  # Zero densities have infinite logarithms.
        ours, theirs = profile_of(first, walls), profile_of(second, walls)
        if not kind.bounded and _surely_outside(first, theirs):
            return Enclosure.estimate(math.inf, 0.0)
        smooth = kind is Kind.VARIATION and not (ours.atoms or theirs.atoms)
        if smooth and isinstance(first, LineLaw) and isinstance(second, LineLaw):
            shifted = replace(second, centre=second.centre - first.centre)
            value = total_variation(replace(first, centre=0.0), shifted)
            return Enclosure.estimate(value.mid, value.radius + ours.blur + theirs.blur)
        (fine, error), (coarse, _) = (_sum(kind, ours, theirs, n * effort()) for n in (4, 1))
    if math.isinf(fine):
        return Enclosure.estimate(fine, 0.0)
    error += abs(fine - coarse)
    # An error in the densities acts on the root of every divergence but total variation.
    blur = _ROUNDING + ours.blur + theirs.blur
    if kind is Kind.VARIATION:
        return Enclosure.estimate(min(fine, 1.0), error + blur)
    if kind is Kind.SQUARED_HELLINGER:
        distance = math.sqrt(min(fine, 1.0))
        spread = max(math.sqrt(fine + error) - distance, distance - math.sqrt(max(fine - error, 0)))
        return Enclosure.estimate(distance, spread + blur)
    return Enclosure.estimate(fine, error + blur * (4 * (math.sqrt(fine) + fine) + 4 * blur))


def _surely_outside(first: Form, second: Profile) -> bool:
    if isinstance(first, Gaussian | StudentT):
        return any(map(math.isfinite, second.support))
    return isinstance(first, NegativeBinomial)


def _sum(kind: Kind, ours: Profile, theirs: Profile, parts: int) -> tuple[float, float]:
    """The divergence on panels cut in `parts`, and the error from what the panels miss."""
    # Distances are from the centre of the narrower law, which float64 can then resolve.
    origin = min((ours, theirs), key=lambda law: law.width).centre
    edges = np.union1d(ours.edges + (ours.centre - origin), theirs.edges + (theirs.centre - origin))
    cuts = subdivided(edges, parts) if len(edges) > 1 else edges

    def logs(points: Floats) -> tuple[Floats, Floats]:
        return ours.logs(points, origin), theirs.logs(points, origin)

    if kind is Kind.VARIATION:
        cuts = np.union1d(cuts, crossings(lambda points: np.subtract(*logs(points)), cuts))
    nodes, weights = gauss_rule(cuts)
    places = sorted(ours.atoms.keys() | theirs.atoms.keys())
    log_p, log_q = (
        np.concatenate((values + np.log(weights), np.log([law.atoms.get(x, 0.0) for x in places])))
        for law, values in zip((ours, theirs), logs(nodes), strict=True)
    )
    p, q = np.exp(log_p), np.exp(log_q)
    # Such as a t law's far tails, or a law too narrow to be seen from the origin.
    our_rest, their_rest = (rest if rest > _NEGLIGIBLE else 0.0 for rest in 1 - np.sum([p, q], 1))
    if kind.bounded:
        gaps = np.abs(p - q) if kind is Kind.VARIATION else (np.sqrt(p) - np.sqrt(q)) ** 2
        return float(gaps.sum() + our_rest + their_rest) / 2, min(our_rest, their_rest)

    low, high = (end - origin for end in theirs.support)
    known = theirs.edges + (theirs.centre - origin)
    unknown = (nodes < known.min(initial=np.inf)) | (nodes > known.max(initial=-np.inf))
    faded = np.append(unknown & (low < nodes) & (nodes < high), np.zeros(len(places), dtype=bool))
    unmatched = np.isneginf(log_q)
    if p[unmatched & ~faded].sum() > _NEGLIGIBLE:
        return math.inf, 0.0
    both = ~unmatched & (log_p > -np.inf)
    terms = _terms(kind, log_p[both], log_q[both])
    value = float(terms.sum() + q[~both].sum() + their_rest)
    # The outermost terms stand for those past the last point at which both densities are known.
    inside = np.flatnonzero(both[: len(nodes)])
    fringe = sum(
        float((terms[end] - q[both][end]).clip(0) / weights[inside[end]]) * ours.width
        for end, side in ((0, 0), (len(inside) - 1, 1))
        if len(inside) and math.isinf(ours.support[side]) and math.isinf(theirs.support[side])
    )
    lost = float(p[unmatched].sum())
    if lost + our_rest > _NEGLIGIBLE or not fringe <= 1e-6 * value + _NEGLIGIBLE < math.inf:
        raise InputError(
            "first and second", "the value depends on tails that a LineLaw does not hold in float64"
        )
    return value, 10 * fringe + 1000 * lost


def _terms(kind: Kind, log_p: Floats, log_q: Floats) -> Floats:
    """None is negative. Each takes the larger mass as its unit, so as not to overflow."""
    ratio = log_p - log_q
    larger, gap = np.maximum(log_p, log_q), -np.expm1(-np.abs(ratio))
    if kind is Kind.CHI_SQUARED:
        return np.array(np.exp(2 * larger - log_q) * gap**2)
    return np.array((np.exp(log_p) * ratio - np.sign(ratio) * np.exp(larger) * gap).clip(0))
