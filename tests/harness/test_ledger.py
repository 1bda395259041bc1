"""The audit's claims, one test each."""

import re
from dataclasses import replace

import pytest

import prequent as pq
from prequent.claims import paper_claims, sampler
from prequent.engine import search, tolerances

CLAIMS = {claim.id: claim for claim in paper_claims()}
# Bounds that can be nearly attained. A search that stays far from one has gone blind.
TIGHT = """
    general.gibbs_regret general.stability gibbs.stability sequence.stability gp.stability
    gibbs.second_moment gibbs.regret sequence.coordinate_risk sequence.resolvents
    sequence.comparator sequence.contraction transport.trace_norm transport.talagrand
    gp.predictive_excess gp.variational_optimum gp.bounded_variance gp.covariance gp.mean_risk
    gp.regret gp.divergence gp.crude_divergence
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", CLAIMS)
def test_claim(name):
    result = search.search(CLAIMS[name], {"kind": "paper"})
    assert result.verdict == CLAIMS[name].expect, str(result)
    assert result.statement
    if name in TIGHT:
        assert not CLAIMS[name].examples, "a fixed case would hide a blind search"
        assert 0.8 < result.ratio <= 1


@pytest.mark.parametrize("seed", range(5))
def test_the_search_alone_refutes_the_false_variant(no_shrinking, seed):
    claim = replace(CLAIMS["variant.second_moment"], examples=())
    assert search.search(claim, {}, seed).verdict == "refuted"


def test_a_regret_bound_within_float64_of_equality_is_decided():
    """The gap is 6e-13. A grid's rounding, over eta, is three times that on any grid."""
    box = pq.Box(lower=[-0.0032], upper=[0.0032])
    model = pq.LinearGibbs(loss="square", domain=box, penalty=0.6, eta=0.075)
    case = {"model": model, "design": {"xs": [[-1.0]], "ys": [0.0], "weights": [1]}, "rounds": 1}
    assert CLAIMS["gibbs.regret"].sides(**case).verdict == "undecided"
    comparison = CLAIMS["gibbs.regret"].judge(lambda: case)
    assert comparison.left + comparison.error < comparison.right


def test_every_statement_of_the_paper_is_covered():
    theorems = "2.3 2.4 3.5 3.7 3.8 3.11 4.2 4.5 4.6 4.7 4.8 5.1 5.4 5.5".split()  # noqa: SIM905
    lemmas = ["B.1", *(f"C.{k}" for k in range(1, 5)), *(f"D.{k}" for k in range(1, 10))]
    wanted = [f"Theorem {n}" for n in theorems] + [f"Lemma {n}" for n in lemmas]
    wanted += ["Proposition 2.1", "Example 4.4", "(5)", "(8)", "(48)-(50)", "(52)"]
    sources = " ".join(claim.source for claim in CLAIMS.values() if claim.expect == "holds")
    assert [name for name in wanted if not re.search(re.escape(name) + r"(?!\d)", sources)] == []
    assert set(TIGHT) <= set(CLAIMS)


def test_a_deep_run_stays_within_the_false_alarm_budget():
    sampled = ("gibbs.learner_law", "gibbs.learner_law_2d", "flights.learner", "engel.learner")
    cases = sum(
        CLAIMS[name].budget * search.DEEP * bool(CLAIMS[name].cases is not None)
        + len(CLAIMS[name].examples)
        for name in sampled
    )
    laws, directions = 5, 4
    comparisons = search.OVERRUN * cases * laws * directions * len(sampler.PROBES)
    for name in ("gibbs.linear_law", "gibbs.product_law", "gibbs.ball_prior"):
        claim = CLAIMS[name]
        # Each has a fixed case in ten dimensions, which is the most that is drawn.
        most = max(len(list(claim.sides(**case))) for case in claim.examples)
        comparisons += most * (search.OVERRUN * claim.budget * search.DEEP + len(claim.examples))
    assert comparisons < tolerances.RANDOM_COMPARISONS
