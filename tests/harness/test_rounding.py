"""Rounding is never a violation, and no floor hides a false claim with small sides."""

import math
import pickle
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special
from scipy.linalg import expm

import prequent as pq
from prequent.engine.search import rerun, search

E, w2 = pq.Enclosure, pq.exact.wasserstein
TINY, UNIT = {"x": st.floats(1e-18, 1e-16)}, {"x": st.floats(0, 1)}
TENTHS = st.integers(1, 300).map(lambda k: k / 10)
THIRDS = st.integers(-30, 30).map(lambda k: Fraction(k, 3))
SIMPLEX = arrays(float, 3, elements=st.floats(0.1, 1)).map(lambda p: p / p.sum())


def overflowing_softplus(x):
    with warnings.catch_warnings(action="ignore"):
        return np.log(1 + np.exp(x))


def judged(cases, sides, seed=0):
    claim = pq.Claim("test", sides, cases, budget=60, shrink=False, optimiser_budget=200)
    result = search(claim, {"kind": "file"}, seed)
    assert not result.trouble, str(result)
    return result


@pytest.mark.parametrize(
    ("cases", "sides"),
    [
        (TINY, lambda x: (2 * x, x)),
        (TINY, lambda x: (x, 1e-20)),
        (TINY, lambda x: (2 * (1 + E(x)).log(), x)),
        (TINY, lambda x: (np.log(1 + x), x / 2)),  # The floats say 0 <= x / 2.
        (TINY, lambda x: (math.log(1 + x), x / 2)),
        ({"x": st.floats(0, 1e-200)}, lambda x: (np.exp(x) - 1, x / 2)),
        ({"n": st.integers(1, 9)}, lambda n: (2e-20 * n, 1e-20 * n)),
        ({"v": arrays(float, 3, elements=TINY["x"])}, lambda v: (v.sum(), np.sqrt(v @ v))),
        (TINY, lambda x: (2 * special.log1p(x), x)),
        (TINY, lambda x: (special.xlogy(1, 1 + x), x / 2)),
        ({"v": arrays(float, 2, elements=TINY["x"])}, lambda v: (special.xlogy(1, 1 + v), v / 2)),
        (UNIT, lambda x: (special.expit(x) * (1 + 1e-9), special.expit(x))),
        (UNIT, lambda x: (special.expit(x) + (x == 0), 1)),
    ],
)
def test_a_false_claim_is_violated_however_small_its_sides(cases, sides):
    assert judged(cases, sides).verdict == "violated"


@pytest.mark.parametrize(
    "sides",
    [
        lambda x: (2 * math.log1p(float(x)), x),
        lambda x: (math.log(1 + float(x)), x / 2),
        lambda x: pq.close(2 * x, x, 1e-9),
        lambda x: (E(2 * x, 1e-14), E(x)),
    ],
)
def test_sides_that_are_all_within_rounding_are_undecided(sides):
    result = judged({"x": st.floats(0, 1e-16)}, sides)
    assert result.verdict == "undecided"
    assert "rescale" in result.detail


@pytest.mark.parametrize(
    ("cases", "sides"),
    [
        (UNIT, lambda x: (x / 2, np.log(1 + x))),
        (TINY, lambda x: (x / 2, np.log(1 + x))),
        (TINY, lambda x: (x * x / 4, 1 - math.cos(x))),
        (UNIT, lambda x: (x / 2, special.xlogy(1, 1 + x))),
        (UNIT, lambda x: (E(x) / 2, (1 + E(x)).log())),
        (UNIT, lambda x: (np.sin(x) ** 2 + np.cos(x) ** 2 - 1, 0)),
        (UNIT, lambda x: pq.close(np.log(1 + x), np.log1p(x), 1e-9)),
        (UNIT, lambda x: (x / 2, math.log(1 + float(x)))),
        ({"x": st.floats(0, 1e3)}, lambda x: (overflowing_softplus(x), x + 1)),
        ({"x": st.floats(0, 1e3)}, lambda x: (overflowing_softplus(np.array([0.0, +x])), x + 1)),
        (
            {"x": st.floats(40, 50)},
            lambda x: (1, np.log(np.exp(np.array([0, -x])).sum()) * np.exp(x + 1)),
        ),
        ({"x": st.floats(1e200, 1e300)}, lambda x: (2 * x * x, x * x + x * x)),
        ({"x": st.floats(1e-9, 3)}, lambda x: ((1 - np.cos(x)) / x**2, 0.5)),
        ({"x": st.floats(1, 1e18)}, lambda x: (0.5, (x + 1) - x)),
        ({"x": TENTHS}, lambda x: (np.log(2 * x) - np.log(2) - np.log(x), (x - 1) ** 2)),
        ({"p": SIMPLEX}, lambda p: (p.sum() - 1, abs(p[0] - p[1]))),
        (
            {"a": TENTHS, "b": TENTHS},
            lambda a, b: (abs(E(a) - b), w2(pq.Normal(0, sd=a), pq.Normal(0, sd=b))),
        ),
        (
            {"a": TENTHS, "p": st.builds(pq.Normal, mean=st.just(0), sd=TENTHS)},
            lambda a, p: (abs(E(a) - p.sd), w2(pq.Normal(0, sd=a), p)),
        ),
        ({"a": THIRDS, "b": THIRDS}, lambda a, b: (abs(a - b), w2(pq.Point(a), pq.Point(b)))),
    ],
)
def test_rounding_is_no_violation(cases, sides):
    result = judged(cases, sides)
    assert result.verdict == "holds", str(result)


@pytest.mark.parametrize("x", [1.1e-8, 1.4e-8, 2.4e-8, 5.9e-8, 1.07e-6, 3.3e-5])
@pytest.mark.parametrize(
    "cosine", [lambda x: math.cos(float(x)), lambda x: special.cosdg(x * 180 / np.pi)]
)
def test_magnified_rounding_is_no_violation_in_code_that_balls_cannot_run(cosine, x):
    """These floats exceed 1/2, and tiny moves of x do not change cos x at all."""
    claim = pq.Claim("test", lambda x: ((1 - cosine(x)) / x**2, 0.5), examples=[{}])
    near = [x * (1 + k / 1000) for k in range(200)]
    failing = [point for point in near if pq.at_most(*claim.sides(point)).verdict == "violated"]
    assert rerun(claim, {}, {"x": failing[0]}).verdict != "violated"


def test_an_overflow_is_no_violation_but_a_true_infinity_is():
    overflow = judged({"x": st.floats(800, 900)}, lambda x: (overflowing_softplus(float(x)), x + 1))
    assert (overflow.verdict, "after an overflow" in overflow.detail) == ("undecided", True)
    assert judged(UNIT, lambda x: (special.rel_entr(0.5, float(x)), 1e3)).verdict == "violated"


def test_a_wave_or_a_kink_is_not_taken_for_rounding():
    for sides in (
        lambda x: (math.sin(40 * float(x)), 0.9),
        lambda x: (1e-9 - abs(float(x) - 0.5), 0),
    ):
        assert judged({"x": st.floats(0.3, 1)}, sides).verdict == "violated"


def golden_thompson(a, b):
    return np.trace(expm(a + b)), np.trace(expm(a) @ expm(b))


@pytest.mark.parametrize("seed", range(3))
def test_the_rounding_of_a_long_computation_is_measured(seed):
    symmetric = arrays(float, (3, 3), elements=st.floats(-3, 3)).map(lambda a: (a + a.T) / 2)
    assert judged({"a": symmetric, "b": symmetric}, golden_thompson, seed).verdict == "holds"


def test_commuting_matrices_are_a_tie_though_their_floats_are_not():
    claim, outcomes = pq.Claim("test", golden_thompson, examples=[{}]), set()
    for scale in np.linspace(1, 3, 41):
        case = {"a": np.full((3, 3), scale), "b": np.full((3, 3), 3.0)}
        alone = pq.at_most(*golden_thompson(**case))
        outcomes.add((alone.verdict, rerun(claim, {}, case).verdict))
    assert ("violated", "undecided") in outcomes
    assert "violated" not in {examined for _, examined in outcomes}


def test_sides_that_print_alike_show_their_gap():
    assert "left - right 1.0e-12" in pq.at_most(1 + 1e-12, 1.0).note


def test_an_enclosure_holds_what_it_was_given():
    assert float(E(2**60 + 1) - 2**60) == 1
    assert abs(float(3 * E(Fraction(1, 3)) - 1)) <= (3 * E(Fraction(1, 3)) - 1).radius < 1e-30
    third = pickle.loads(pickle.dumps(E(1.0) / 3))
    assert (third.mid, third.rigorous) == (1 / 3, True)
    assert third.radius >= abs(Fraction(1, 3) - Fraction(1 / 3))
