"""Inequalities that hold in exact arithmetic, with equality attained or approached in range.

The sides are plain floating-point code, so near equality rounding and underflow can put the
computed left side above the right.
"""

import math

import numpy as np
from scipy import linalg, special

from .inequality import Inequality


def binary_kl(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def squared_hellinger(p, q):
    return (math.sqrt(p) - math.sqrt(q)) ** 2 + (math.sqrt(1 - p) - math.sqrt(1 - q)) ** 2


def gaussian_kl(mean_p, sd_p, mean_q, sd_q):
    return math.log(sd_q / sd_p) + (sd_p**2 + (mean_p - mean_q) ** 2) / (2 * sd_q**2) - 0.5


def entropy(weights):
    return np.sum(special.entr(weights / weights.sum()))


def bernoulli_log_mgf(p, rate):
    return math.log(1 - p + p * math.exp(rate)) - rate * p


def softplus(x):
    return math.log1p(math.exp(x))


def young_bound(x, y, p):
    q = p / (p - 1)
    return x**p / p + y**q / q


def symmetric(entries):
    return np.array([[entries[0], entries[1]], [entries[1], entries[2]]])


def log_det_concavity(f, g):
    a, b = np.eye(2) + f @ f.T, np.eye(2) + g @ g.T
    mean_log_det = (np.linalg.slogdet(a)[1] + np.linalg.slogdet(b)[1]) / 2
    return mean_log_det, np.linalg.slogdet((a + b) / 2)[1]


def dual_norm_cauchy_schwarz(factor, x):
    gram = factor @ factor.T + 0.01 * np.eye(2)
    return (x @ x) ** 2, (x @ gram @ x) * (x @ np.linalg.solve(gram, x))


TRUE = [
    Inequality(
        "pinsker",
        "tight",
        {"p": (0.0, 1.0), "q": (0.001, 0.999)},
        lambda p, q: (2 * (p - q) ** 2, binary_kl(p, q)),
    ),
    Inequality(
        "bretagnolle_huber",
        "tight",
        {"p": (0.0, 1.0), "q": (0.001, 0.999)},
        lambda p, q: ((p - q) ** 2 - 1, -math.exp(-binary_kl(p, q))),
    ),
    Inequality(
        "hellinger_below_kl",
        "tight",
        {"p": (0.0, 1.0), "q": (0.001, 0.999)},
        lambda p, q: (squared_hellinger(p, q) - binary_kl(p, q), 0.0),
    ),
    # Equality wherever a / c = b / d.
    Inequality(
        "log_sum",
        "tight",
        {"a": (0.0, 10.0), "b": (0.0, 10.0), "c": (0.01, 10.0), "d": (0.01, 10.0)},
        lambda a, b, c, d: (
            special.xlogy(a + b, a + b) - (a + b) * math.log(c + d),
            special.xlogy(a, a) - a * math.log(c) + special.xlogy(b, b) - b * math.log(d),
        ),
    ),
    Inequality(
        "gaussian_kl_is_nonnegative",
        "tight",
        {"mean_p": (-5.0, 5.0), "mean_q": (-5.0, 5.0), "sd_p": (0.1, 10.0), "sd_q": (0.1, 10.0)},
        lambda mean_p, mean_q, sd_p, sd_q: (0.0, gaussian_kl(mean_p, sd_p, mean_q, sd_q)),
    ),
    # Equality where the weights are proportional to exp(scores).
    Inequality(
        "gibbs_variational_principle",
        "tight",
        {"weights": (0.001, 1.0, (3,)), "scores": (-5.0, 5.0, (3,))},
        lambda weights, scores: (
            weights @ scores / weights.sum() + entropy(weights),
            special.logsumexp(scores),
        ),
    ),
    Inequality(
        "hoeffding_lemma",
        "tight",
        {"p": (0.0, 1.0), "rate": (-10.0, 10.0)},
        lambda p, rate: (bernoulli_log_mgf(p, rate), rate**2 / 8),
    ),
    # Equality at rate = 0 and again at rate = 2 log((1 - p) / p).
    Inequality(
        "kearns_saul",
        "tight",
        {"p": (0.01, 0.49), "rate": (-12.0, 12.0)},
        lambda p, rate: (
            bernoulli_log_mgf(p, rate),
            (1 - 2 * p) * rate**2 / (4 * math.log((1 - p) / p)),
        ),
    ),
    # The variance is a sub-Gaussian constant on the lighter side only.
    Inequality(
        "bernoulli_light_tail",
        "tight",
        {"p": (0.0, 1.0), "rate": (-8.0, 8.0)},
        lambda p, rate: (bernoulli_log_mgf(p, rate), p * (1 - p) * rate**2 / 2),
        keep=lambda p, rate: (rate >= 0) == (p >= 0.5),
    ),
    # Needs x <= 1.
    Inequality(
        "bernstein_mgf",
        "tight",
        {"x": (-3.0, 1.0), "rate": (0.0, 2.9)},
        lambda x, rate: (math.exp(rate * x), 1 + rate * x + (rate * x) ** 2 / (2 * (1 - rate / 3))),
    ),
    # The exponents agree to third order in the deviation.
    Inequality(
        "bennett_implies_bernstein",
        "tight",
        {"deviation": (0.0, 5.0), "variance": (0.01, 100.0)},
        lambda deviation, variance: (
            deviation - (variance + deviation) * math.log1p(deviation / variance),
            -(deviation**2) / (2 * variance + 2 * deviation / 3),
        ),
    ),
    Inequality(
        "gaussian_log_tail",
        "tight",
        {"gap": (0.0, 10.0), "sd": (0.2, 5.0)},
        lambda gap, sd: (special.log_ndtr(-gap / sd), -((gap / sd) ** 2) / 2 - math.log(2)),
    ),
    # The gap falls as x**-5 while the left side cancels.
    Inequality(
        "birnbaum_mills_ratio",
        "tight",
        {"x": (0.0, 1000.0)},
        lambda x: (
            (math.sqrt(x**2 + 4) - x) / 2,
            math.sqrt(math.pi / 2) * special.erfcx(x / math.sqrt(2)),
        ),
    ),
    # The gap, about 1 / (360 x**3), falls below the rounding error of the sides.
    Inequality(
        "stirling_upper",
        "tight",
        {"x": (1.0, 10000.0)},
        lambda x: (
            math.lgamma(x + 1),
            x * math.log(x) - x + math.log(2 * math.pi * x) / 2 + 1 / (12 * x),
        ),
    ),
    # Fourth-order contact at zero.
    Inequality(
        "pade_log_upper",
        "tight",
        {"x": (-0.9, 10.0)},
        lambda x: (math.log(1 + x), x * (6 + x) / (6 + 4 * x)),
    ),
    # Fifth-order contact at zero.
    Inequality(
        "cusa_huygens",
        "tight",
        {"x": (0.0, 3.0)},
        lambda x: (3 * math.sin(x) - x * (2 + math.cos(x)), 0.0),
    ),
    Inequality(
        "softplus_smoothness",
        "tight",
        {"x": (-20.0, 20.0), "y": (-20.0, 20.0)},
        lambda x, y: (softplus(y), softplus(x) + special.expit(x) * (y - x) + (y - x) ** 2 / 8),
    ),
    # Needs rate * gain >= -0.6838.
    Inequality(
        "prod_log_bound",
        "tight",
        {"rate": (0.0, 0.68), "gain": (-1.0, 1.0)},
        lambda rate, gain: (rate * gain - (rate * gain) ** 2, math.log1p(rate * gain)),
    ),
    # Needs rate * reward <= 1.7932.
    Inequality(
        "exp_below_quadratic",
        "tight",
        {"rate": (0.0, 2.0), "reward": (-3.0, 3.0)},
        lambda rate, reward: (math.exp(rate * reward), 1 + rate * reward + (rate * reward) ** 2),
        keep=lambda rate, reward: rate * reward <= 1.79,
    ),
    # Needs power >= 1.
    Inequality(
        "bernoulli_power",
        "tight",
        {"x": (-1.0, 4.0), "power": (1.0, 6.0)},
        lambda x, power: (1 + power * x, (1 + x) ** power),
    ),
    Inequality(
        "young",
        "tight",
        {"x": (0.0, 5.0), "y": (0.0, 5.0), "p": (1.2, 6.0)},
        lambda x, y, p: (x * y, young_bound(x, y, p)),
    ),
    Inequality(
        "holder",
        "tight",
        {"x": (0.0, 2.0, (3,)), "y": (0.0, 2.0, (3,)), "p": (1.2, 6.0)},
        lambda x, y, p: (x @ y, np.linalg.norm(x, p) * np.linalg.norm(y, p / (p - 1))),
    ),
    # Fifth-order contact on the diagonal, where the sign changes.
    Inequality(
        "lin_logarithmic_mean",
        "tight",
        {"a": (0.01, 100.0), "b": (0.01, 100.0)},
        lambda a, b: (
            a - b,
            ((a ** (1 / 3) + b ** (1 / 3)) / 2) ** 3 * (math.log(a) - math.log(b)),
        ),
        keep=lambda a, b: a >= b,
    ),
    # Needs every entry to be at most 1/2.
    Inequality(
        "ky_fan",
        "tight",
        {"x": (0.01, 0.5, (4,))},
        lambda x: (np.prod(x / (1 - x)) ** (1 / 4), x.sum() / (1 - x).sum()),
    ),
    Inequality(
        "chebyshev_sum",
        "tight",
        {"x": (-2.0, 2.0, (3,)), "y": (-2.0, 2.0, (3,))},
        lambda x, y: (x.mean() * y.mean(), (x * y).mean()),
        keep=lambda x, y: x[0] <= x[1] <= x[2] and y[0] <= y[1] <= y[2],
    ),
    Inequality(
        "nesbitt",
        "tight",
        {"a": (0.01, 10.0), "b": (0.01, 10.0), "c": (0.01, 10.0)},
        lambda a, b, c: (1.5, a / (b + c) + b / (c + a) + c / (a + b)),
    ),
    Inequality(
        "shapiro_six_terms",
        "tight",
        {"x": (0.01, 10.0, (6,))},
        lambda x: (3.0, np.sum(x / (np.roll(x, -1) + np.roll(x, -2)))),
    ),
    # Equality on the diagonal, and where one is zero and the others are equal.
    Inequality(
        "schur",
        "tight",
        {"a": (0.0, 3.0), "b": (0.0, 3.0), "c": (0.0, 3.0)},
        lambda a, b, c: (
            a * b * (a + b) + b * c * (b + c) + c * a * (c + a),
            a**3 + b**3 + c**3 + 3 * a * b * c,
        ),
    ),
    # Equality on the diagonal and on three lines off it.
    Inequality(
        "vasc",
        "tight",
        {"a": (-2.0, 2.0), "b": (-2.0, 2.0), "c": (-2.0, 2.0)},
        lambda a, b, c: (3 * (a**3 * b + b**3 * c + c**3 * a) - (a**2 + b**2 + c**2) ** 2, 0.0),
    ),
    # Equality for a triangle with a side of length zero.
    Inequality(
        "triangle_side_squares",
        "tight",
        {"a": (0.0, 5.0), "b": (0.0, 5.0), "c": (0.0, 5.0)},
        lambda a, b, c: (a**2 + b**2 + c**2, 2 * (a * b + b * c + c * a)),
        keep=lambda a, b, c: a <= b + c and b <= c + a and c <= a + b,
    ),
    # Equality where the matrices commute.
    Inequality(
        "golden_thompson",
        "tight",
        {"a": (-2.0, 2.0, (3,)), "b": (-2.0, 2.0, (3,))},
        lambda a, b: (
            np.trace(linalg.expm(symmetric(a + b))),
            np.trace(linalg.expm(symmetric(a)) @ linalg.expm(symmetric(b))),
        ),
    ),
    # Equality where the columns are orthogonal.
    Inequality(
        "hadamard_gram",
        "tight",
        {"x": (-2.0, 2.0, (3, 2))},
        lambda x: (np.linalg.det(np.eye(2) + x.T @ x), np.prod(1 + np.sum(x**2, axis=0))),
    ),
    Inequality(
        "log_det_is_concave",
        "tight",
        {"f": (-2.0, 2.0, (2, 2)), "g": (-2.0, 2.0, (2, 2))},
        log_det_concavity,
    ),
    Inequality(
        "weyl_largest_eigenvalue",
        "tight",
        {"a": (-3.0, 3.0, (3,)), "b": (-3.0, 3.0, (3,))},
        lambda a, b: (
            np.linalg.eigvalsh(symmetric(a + b))[-1],
            np.linalg.eigvalsh(symmetric(a))[-1] + np.linalg.eigvalsh(symmetric(b))[-1],
        ),
    ),
    Inequality(
        "von_neumann_trace",
        "tight",
        {"a": (-2.0, 2.0, (2, 2)), "b": (-2.0, 2.0, (2, 2))},
        lambda a, b: (np.trace(a @ b), linalg.svdvals(a) @ linalg.svdvals(b)),
    ),
    # Equality where x is an eigenvector.
    Inequality(
        "dual_norm_cauchy_schwarz",
        "tight",
        {"factor": (-2.0, 2.0, (2, 2)), "x": (-2.0, 2.0, (2,))},
        dual_norm_cauchy_schwarz,
    ),
]
