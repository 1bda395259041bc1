"""Rounding is never a violation, and no floor hides a false claim with small sides."""

import math
import pickle
import warnings
from fractions import Fraction
from math import log

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats
from scipy.linalg import expm
from scipy.special import xlogy

import prequent as pq
from prequent.engine.numbers import seed_from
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
        (TINY, lambda x: (log(1 + x), x / 2)),
        (TINY, lambda x: (xlogy([1, 1], [1 + x, 1]).sum(), x / 2)),
        (TINY, lambda x: (2 * E(x), E(x))),
        (UNIT, lambda x: (Fraction(1, 3) + Fraction(1, 10**14), Fraction(1, 3))),
        ({"x": st.floats(1e200, 1e300)}, lambda x: (x**2, x**2 / 2)),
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
        ({"x": st.floats(1e200, 1e300)}, lambda x: (x**2, 2 * x**2)),
        ({"x": st.floats(1e-200, 1e-180)}, lambda x: (1, 1 / x**2)),
        ({"x": TENTHS}, lambda x: (E(x) * 0.1 * 0.1 * 0.1 * 1000 - x, E(x - 30) ** 2)),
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


KL, COIN = pq.exact.kl, pq.Bernoulli


def kl_is_convex(p, q, r, w):
    mixed = KL(COIN(w * p + (1 - w) * q), COIN(r))
    return mixed, w * KL(COIN(p), COIN(r)) + (1 - w) * KL(COIN(q), COIN(r))


def merging_loses_kl(p, q):
    merged = (pq.Categorical([law.p[0] + law.p[1], law.p[2]]) for law in (p, q))
    return KL(*merged), KL(p, q)


def le_cam(p, q):
    h = pq.exact.hellinger(p, q)
    return pq.exact.total_variation(p, q), h * math.sqrt(2 - h**2)


def kl_near_a_fair_coin(e):
    return KL(COIN(0.5 + e), COIN(0.5)) / E(e) ** 2, E(2.1)


@pytest.mark.parametrize(
    ("sides", "case"),
    [
        (kl_is_convex, {"p": 0.49, "q": 0.49, "r": 0.5, "w": 0.01}),
        (
            merging_loses_kl,
            {"p": pq.Categorical([0, 0, 1]), "q": pq.Categorical([0.95, 0.042, 0.008])},
        ),
        (le_cam, {"p": COIN(0.47), "q": COIN(0.53)}),
        (kl_near_a_fair_coin, {"e": 7e-17}),
    ],
)
def test_rounding_on_the_way_into_an_enclosure_is_no_violation(sides, case):
    assert pq.at_most(*sides(**case)).verdict == "violated"
    assert rerun(pq.Claim("test", sides, examples=[case]), {}, case).verdict != "violated"


def test_a_tight_inequality_between_divergences_holds():
    assert (
        judged(dict.fromkeys("pqw", UNIT["x"]) | {"r": st.just(0.5)}, kl_is_convex).verdict
        == "holds"
    )


def test_a_rounded_input_is_counted_once():
    """Balls about p make 1 - p + p e^t uncertain by 1e-13, and the sides differ by 7e-15."""

    def verdict(share):
        def sides(p, t):
            return np.log(1 - p + p * np.exp(t)) - p * t, share * t**2 / 8

        return rerun(pq.Claim("test", sides, examples=[{}]), {}, {"p": 0.50001, "t": 1e-3}).verdict

    assert [verdict(1), verdict(1 - 1e-7)] == ["holds", "violated"]


def verdict_at(sides, case):
    return rerun(pq.Claim("test", sides, examples=[case]), {}, case).verdict


def stirling(n):
    remainder = np.log(np.arange(1, n + 1)).sum() - n * log(n) + n - log(2 * math.pi * n) / 2
    return remainder, 1 / (12 * n)


def gram_determinant(a):
    return 0, np.linalg.det(a @ a.T)


def singular_matrices():
    rows = np.random.default_rng(0).integers(-9, 10, (60, 2, 3))
    return [{"a": np.vstack([pair, pair[0] - pair[1]])} for pair in rows]


@pytest.mark.parametrize(
    ("sides", "cases"),
    [(stirling, [{"n": n} for n in range(2950, 3000)]), (gram_determinant, singular_matrices())],
)
def test_rounding_is_measured_where_the_inputs_are_whole(sides, cases):
    failing = [case for case in cases if np.subtract(*sides(**case)) > 2e-13]
    assert failing
    assert "violated" not in {verdict_at(sides, case) for case in failing}


def test_the_floor_of_a_moved_integer_is_not_taken_for_noise():
    def sides(k, p):
        return stats.binom.sf(k, 40, p), 5e-9

    assert verdict_at(sides, {"k": 36, "p": 0.5}) == "violated"


@pytest.mark.parametrize(
    ("cases", "sides"),
    [
        (
            {"k": st.integers(1, 60)},
            lambda k: (stats.poisson.sf(k - 1, 1), 100 * np.exp(-(k**2) / 9)),
        ),
        ({"t": st.floats(0, 60)}, lambda t: (math.exp(-2 * float(t)), 2 * np.exp(-(t**2) / 10))),
    ],
)
def test_a_bound_that_fails_only_far_out_in_a_tail_does_not_hold(cases, sides):
    result = judged(cases, sides)
    assert (result.verdict, "Compare the logs" in result.detail) == ("undecided", True)


def test_what_cancellation_leaves_of_a_tail_is_still_a_tie():
    def mills(t):
        return 1 - special.ndtr(float(t)), np.exp(-(t**2) / 2) / t / math.sqrt(2 * math.pi)

    assert judged({"t": st.floats(1, 9)}, mills).verdict == "holds"


def log_det(a):
    return np.linalg.slogdet(a)[1]


@pytest.mark.parametrize(
    ("sides", "case"),
    [
        (lambda p, q: (KL(COIN(1 - p), COIN(1 - q)), KL(COIN(p), COIN(q))), {"p": 0.5, "q": 1e-20}),
        (lambda n, p: (-np.log(stats.binom.pmf(n, n, p)), 1 - n * log(p)), {"n": 538, "p": 0.1}),
    ],
)
def test_an_infinity_that_rounding_made_is_no_violation(sides, case):
    with np.errstate(divide="ignore"):
        assert pq.at_most(*sides(**case)).verdict == "violated"
        assert verdict_at(sides, case) == "undecided"


def test_the_log_of_a_determinant_that_has_lost_its_digits_is_no_violation():
    """Which of these fail in floats depends on the processor."""

    def sides(a):
        return log_det(a @ a.T), 2 * log_det(a)

    source = np.random.default_rng(0)
    singular = [np.outer(source.uniform(1, 9, 3), [1, 1, 1]) for _ in range(60)]
    for a in singular:
        a[:, 1] = source.uniform(1, 9, 3)
    nearly = [a + np.diag([1e-11, 0, 0]) for a in singular]
    underflowing = [np.array([[t, t, t], [1, t, t], [t, 1, t]]) for t in (3e-295, 5e-200)]
    with np.errstate(all="ignore"):
        for group in (singular, nearly, underflowing):
            failing = [a for a in group if pq.at_most(*sides(a)).verdict == "violated"]
            assert {verdict_at(sides, {"a": a}) for a in failing} == {"undecided"}


def test_enclosures_that_draw_new_noise_for_each_case_can_be_violated():
    def sides(x):
        noise = np.random.default_rng(seed_from(x)).uniform(0, 0.01)
        return pq.Enclosure(x + noise, 1e-9), pq.Enclosure(x / 2, 1e-9)

    assert verdict_at(sides, {"x": 1.5}) == "violated"


def test_an_infinite_divergence_is_a_violation():
    assert verdict_at(lambda q: (KL(COIN(0.5), COIN(q)), 1e3), {"q": 0.0}) == "violated"


def test_infinities_that_are_meant_are_a_tie():
    assert judged(UNIT, lambda x: [special.rel_entr(0.5, float(x))] * 2).verdict == "holds"


def test_a_real_division_by_zero_is_still_an_error():
    result = rerun(pq.Claim("test", lambda x: (0, 1 / x), examples=[{}]), {}, {"x": 0.0})
    assert "ZeroDivisionError" in result.detail


def test_what_a_rerun_replaces_is_put_back():
    judged(TINY, lambda x: (log(1 + x), x / 2))
    assert (log, xlogy) == (math.log, special.xlogy)
    assert {type(f) for f in (np.exp, xlogy)} == {np.ufunc}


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


def test_an_enclosure_beyond_float64_prints_its_value():
    assert str(E(1000.0).exp()).startswith("1.970071114017047")
