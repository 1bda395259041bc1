"""Appendix D's bounds given the design, with the explicit constants of docs/constants.md."""

import math

import numpy as np
from flint import arb, fmpq, fmpq_poly
from hypothesis import strategies as st

from prequent_reference.exact.expected_gp import Design, Sites
from prequent_reference.models import SpectralGP

from ..engine import Comparison, at_most
from ..engine.claim import Comparisons, claim
from ..engine.comparison import dense
from .cases import gp

# The exponents of the matrix Chernoff inequalities at a relative deviation of one half.
_TOO_SMALL, _TOO_LARGE = (1 - math.log(2)) / 2, 1.5 * math.log(1.5) - 0.5


def irregular_bound(size: int, rounds: int) -> float:
    return size * (math.exp(-_TOO_SMALL * rounds / size) + math.exp(-_TOO_LARGE * rounds / size))


@claim(
    "gp.regular_design",
    "Lemma D.1",
    cases={"size": st.sampled_from([2, 4]), "rounds": st.integers(17, 160)},
    budget=25,
)
def regular_design(size: int, rounds: int) -> Comparison:
    """The Gram matrix leaves [t/2, 3t/2] with probability at most
    N (exp(-0.153 t / N) + exp(-0.108 t / N)), when B_psi = 1.

    With N equally likely sites and a Hadamard basis its eigenvalues are N times the visits, so
    the probability is an exact multinomial sum.
    """
    regular = range(-(-rounds // (2 * size)), 3 * rounds // (2 * size) + 1)
    one_site = fmpq_poly([fmpq(k in regular, math.factorial(k)) for k in range(regular.stop)])
    chance = (one_site**size)[rounds] * math.factorial(rounds) / size**rounds
    return at_most(arb(1 - chance), arb(irregular_bound(size, rounds)))


def _design(model: SpectralGP, counts: list[int], truth: list[float]) -> Design:
    return Design(Sites(model, np.array(truth)), np.array(counts, dtype=float))


def operator_bound(design: Design, rank: int) -> float:
    """(78), (82) and (88), with the least eigenvalue of the Gram matrix in place of t / 2."""
    sites = design.sites
    least = np.linalg.eigvalsh(design.gram[:rank, :rank])[0]
    noise = sites.noise + sites.eigenvalues[rank:] @ np.diag(design.gram)[rank:]
    return float(1 / (1 / sites.eigenvalues[0] + least / noise) + sites.eigenvalues[rank])


def _split(design: Design, rank: int) -> tuple[float, float, float]:
    """For h the truth's first coefficients: |h|_H^2, |f* - h|^2, and its sum over the design."""
    truth, eigenvalues = design.sites.truth, design.sites.eigenvalues
    rest = truth[rank:]
    smooth = truth[:rank] @ (truth / eigenvalues)[:rank]
    return float(smooth), float(rest @ rest), float(rest @ design.gram[rank:, rank:] @ rest)


@claim("gp.covariance", "Lemma D.4", cases=gp.designs(), budget=60)
def covariance(model: SpectralGP, counts: list[int], truth: list[float], rank: int) -> Comparisons:
    """|Sigma_t|_op <= (s2 + tr R) / (least Gram eigenvalue) + lambda_(N+1), and
    tr Sigma_t <= J |Sigma_t|_op + the prior's tail."""
    design = _design(model, counts, truth)
    yield at_most(dense(design.operator_norm), dense(operator_bound(design, rank)), "operator norm")
    bound = rank * design.operator_norm + design.sites.eigenvalues[rank:].sum()
    yield at_most(dense(np.trace(design.cov)), dense(bound), "trace")


def mean_bound(design: Design, rank: int) -> float:
    smooth, rest, observed = _split(design, rank)
    pull = math.sqrt(smooth) + math.sqrt(observed / design.sites.noise)
    return (
        float(np.trace(design.cov))
        + (math.sqrt(rest) + math.sqrt(design.operator_norm) * pull) ** 2
    )


@claim("gp.mean_risk", "Lemma D.5, Theorem 5.4 (44)", cases=gp.designs(), budget=60)
def mean_risk(model: SpectralGP, counts: list[int], truth: list[float], rank: int) -> Comparison:
    """E|mean - f*|^2 <= tr Sigma_t + (|f* - h| + |Sigma_t|_op^(1/2) (|h|_H + |f* - h|_X / s))^2."""
    design = _design(model, counts, truth)
    return at_most(dense(design.mean_risk()), dense(mean_bound(design, rank)))


@claim("gp.regret", "Theorem 5.4, (45)", cases=gp.designs(), budget=60)
def regret(model: SpectralGP, counts: list[int], truth: list[float], rank: int) -> Comparison:
    """Twice the exact regret is at most sum_j log(1 + lambda_j G_jj / s2) + |h|_H^2 +
    |f* - h|_X^2 / s2."""
    design = _design(model, counts, truth)
    smooth, _, observed = _split(design, rank)
    growth = np.log1p(design.sites.eigenvalues * np.diag(design.precision)).sum()
    return at_most(
        dense(design.exact_regret()), dense((growth + smooth + observed / design.sites.noise) / 2)
    )


def _residual_kernel(design: Design, rank: int) -> tuple[float, float]:
    """The operator norm and the trace of R_(t,J)."""
    scale = np.sqrt(design.sites.eigenvalues[rank:])
    values = np.linalg.eigvalsh(scale[:, None] * design.gram[rank:, rank:] * scale)
    return float(values[-1]), float(values.sum())


@claim("gp.divergence", "Lemma D.7, (102)", cases=gp.designs(), budget=60)
def divergence(model: SpectralGP, counts: list[int], truth: list[float], rank: int) -> Comparison:
    """E KL(sparse | exact) <= (|f* - h|_X^2 + |h|_H^2 |R|_op + tr R / 2) / s2."""
    design = _design(model, counts, truth)
    (smooth, _, observed), (norm, trace) = _split(design, rank), _residual_kernel(design, rank)
    bound = (observed + smooth * norm + trace / 2) / design.sites.noise
    return at_most(dense(design.divergence(rank)), dense(bound))


@claim("gp.crude_divergence", "Lemma D.8", cases=gp.designs(), budget=60)
def crude(model: SpectralGP, counts: list[int], truth: list[float], rank: int) -> Comparison:
    """On any design, E KL(sparse | exact) <= t (sup f*^2 + sup v_tail / 2) / s2."""
    design = _design(model, counts, truth)
    sites = design.sites
    tail = (sites.basis[:, rank:] ** 2 @ sites.eigenvalues[rank:]).max()
    bound = sum(counts) * ((sites.values**2).max() + tail / 2) / sites.noise
    return at_most(dense(design.divergence(rank)), dense(bound))
