"""Closed forms between normal laws, whose supports are compared exactly."""

from flint import arb, arb_mat, fmpq, fmpq_mat

from .common import Kind, tight
from .forms import Gaussian, definite, pivots, restricted
from .inversion import variation_by_inversion


def between_gaussians(kind: Kind, first: Gaussian, second: Gaussian) -> arb:
    shared = _on_shared_support(first, second)
    if shared is None:
        return kind.singular()
    gap, ours, theirs = shared
    if kind is Kind.KL:
        return tight(lambda: _kl(gap, ours, theirs))
    if kind is Kind.CHI_SQUARED and not definite(theirs * 2 - ours):
        return arb.pos_inf()
    if kind is not Kind.VARIATION:
        return _from_power(kind, gap, ours, theirs)
    if ours == theirs:
        return tight(lambda: (_mahalanobis(gap, ours) / 8).sqrt().erf())
    if gap.nrows() == 1:
        narrow, wide = sorted((ours[0, 0], theirs[0, 0]))
        return tight(lambda: _variation_on_line(gap[0, 0] ** 2 / narrow, wide / narrow))
    squared_hellinger = _from_power(Kind.SQUARED_HELLINGER, gap, ours, theirs)
    return variation_by_inversion(gap, ours, theirs, squared_hellinger)


def _on_shared_support(
    first: Gaussian, second: Gaussian
) -> tuple[fmpq_mat, fmpq_mat, fmpq_mat] | None:
    """The gap in means and both covariances, in coordinates where these are definite.

    Normal laws on different affine spaces share no mass, even if one space holds the other.
    """
    gap, size = second.mean - first.mean, first.mean.nrows()
    if size == 1:
        return gap, first.cov, second.cov
    kept = pivots(first.cov)
    if second.cov.rank() != len(kept):
        return None
    if len(kept) == size:
        return gap, first.cov, second.cov
    if (first.cov + second.cov + gap * gap.transpose()).rank() != len(kept):
        return None
    kept_gap = fmpq_mat([[gap[i, 0]] for i in kept])
    return kept_gap, restricted(first.cov, kept), restricted(second.cov, kept)


def _mahalanobis(gap: fmpq_mat, cov: fmpq_mat) -> arb:
    column = arb_mat(gap)
    value: arb = (column.transpose() * arb_mat(cov).solve(column, nonstop=True))[0, 0]
    return value


def _log_det_ratio(top: fmpq_mat, bottom: fmpq_mat) -> arb:
    return arb(0) if top == bottom else (arb_mat(top).det() / arb_mat(bottom).det()).log()


def _kl(gap: fmpq_mat, ours: fmpq_mat, theirs: fmpq_mat) -> arb:
    excess = arb_mat(theirs).solve(arb_mat(ours - theirs), nonstop=True).trace()
    value: arb = (excess - _log_det_ratio(ours, theirs) + _mahalanobis(gap, theirs)) / 2
    return value


def _from_power(kind: Kind, gap: fmpq_mat, ours: fmpq_mat, theirs: fmpq_mat) -> arb:
    s = kind.power
    blend = theirs * s + ours * (1 - s)

    def compute() -> arb:
        spread = _log_det_ratio(theirs, blend) * s + _log_det_ratio(ours, blend) * (1 - s)
        return kind.from_log_integral((spread + _mahalanobis(gap, blend) * (s * (s - 1))) / 2)

    return tight(compute)


def _variation_on_line(squared_mean: fmpq, var: fmpq) -> arb:
    """From N(0, 1) to a wider law. The first has the higher density between two crossings."""
    mean, sd, log_var = arb(squared_mean).sqrt(), arb(var).sqrt(), arb(var - 1).log1p()
    reach = mean + sd * (log_var * (var - 1) + squared_mean).sqrt()
    low, high = -reach / (var - 1), (log_var * var + squared_mean) / reach

    def between(left: arb, right: arb) -> arb:
        return ((right / arb(2).sqrt()).erf() - (left / arb(2).sqrt()).erf()) / 2

    return between(low, high) - between((low - mean) / sd, (high - mean) / sd)
