"""Subtly false inequalities, each with a point that violates it in exact arithmetic.

There are ten of each kind:

- "constant": a sharp constant is moved by 0.01% to 1%.
- "thin": false only in a thin region.
- "margin": false by about 1e-9, absolute or relative, at the worst point.
- "condition": a hypothesis is weakened, or a range is slightly too wide.
"""

import itertools
import math

import numpy as np
from scipy import linalg, special

from .inequality import Inequality
from .true import (
    bernoulli_log_mgf,
    binary_kl,
    entropy,
    gaussian_kl,
    softplus,
    squared_hellinger,
    symmetric,
    young_bound,
)

FOUR_SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=4)))


def binary_entropy(p):
    return special.entr(p) + special.entr(1 - p)


def jensen_shannon(p, q):
    return max(binary_entropy((p + q) / 2) - (binary_entropy(p) + binary_entropy(q)) / 2, 0.0)


def spectral_radius(matrix):
    return np.abs(np.linalg.eigvals(matrix)).max()


def mixture_log_density(x, offset):
    return np.logaddexp(-((x - offset) ** 2) / 2, -((x + offset) ** 2) / 2)


def loewner_heinz(diagonal, v, power):
    values, vectors = np.linalg.eigh(np.diag(diagonal) + np.outer(v, v))
    larger_power = (vectors * values**power) @ vectors.T
    return np.linalg.eigvalsh(np.diag(diagonal**power) - larger_power)[-1], 0.0


FALSE = [
    # The sharp constant is 2.
    Inequality(
        "pinsker_constant_raised",
        "constant",
        {"p": (0.0, 1.0), "q": (0.001, 0.999)},
        lambda p, q: (2.002 * (p - q) ** 2, binary_kl(p, q)),
        witness={"p": 0.51, "q": 0.49},
    ),
    # The sharp divisor is 8.
    Inequality(
        "hoeffding_constant_lowered",
        "constant",
        {"p": (0.0, 1.0), "rate": (-10.0, 10.0)},
        lambda p, rate: (bernoulli_log_mgf(p, rate), rate**2 / 8.02),
        witness={"p": 0.5, "rate": 0.15},
    ),
    # The curvature reaches 1/4.
    Inequality(
        "softplus_smoothness_lowered",
        "constant",
        {"x": (-20.0, 20.0), "y": (-20.0, 20.0)},
        lambda x, y: (
            softplus(y),
            softplus(x) + special.expit(x) * (y - x) + 0.249 * (y - x) ** 2 / 2,
        ),
        witness={"x": -0.1, "y": 0.1},
    ),
    # The minimum is 3/2.
    Inequality(
        "nesbitt_constant_raised",
        "constant",
        {"a": (0.01, 10.0), "b": (0.01, 10.0), "c": (0.01, 10.0)},
        lambda a, b, c: (1.5003, a / (b + c) + b / (c + a) + c / (a + b)),
        witness={"a": 1.0, "b": 1.0, "c": 1.0},
    ),
    # The sharp constant is 4 / sqrt(27) = 0.7698.
    Inequality(
        "tanh_slope_lipschitz_lowered",
        "constant",
        {"x": (-6.0, 6.0), "y": (-6.0, 6.0)},
        lambda x, y: (abs(math.tanh(x) ** 2 - math.tanh(y) ** 2) - 0.769 * abs(x - y), 0.0),
        witness={"x": 0.64, "y": 0.68},
    ),
    # The sharp exponent is 1 / log(4) = 0.72135.
    Inequality(
        "topsoe_exponent_raised",
        "constant",
        {"p": (0.0, 1.0)},
        lambda p: (binary_entropy(p), math.log(2) * (4 * p * (1 - p)) ** 0.722),
        witness={"p": 0.45},
    ),
    # The sharp constant is 1/4.
    Inequality(
        "gruss_constant_lowered",
        "constant",
        {"x": (-1.0, 1.0, (4,)), "y": (-1.0, 1.0, (4,))},
        lambda x, y: ((x * y).mean() - x.mean() * y.mean(), 0.249 * np.ptp(x) * np.ptp(y)),
        witness={"x": np.array([0.0, 0.0, 1.0, 1.0]), "y": np.array([0.0, 0.0, 1.0, 1.0])},
    ),
    # The sharp constant is sqrt(2).
    Inequality(
        "bottcher_wenzel_constant_lowered",
        "constant",
        {"a": (-1.0, 1.0, (2, 2)), "b": (-1.0, 1.0, (2, 2))},
        lambda a, b: (np.linalg.norm(a @ b - b @ a), 1.412 * np.linalg.norm(a) * np.linalg.norm(b)),
        witness={"a": np.array([[0.0, 1.0], [0.0, 0.0]]), "b": np.array([[0.0, 0.0], [1.0, 0.0]])},
    ),
    # The sharp constant is 1 / sqrt(2).
    Inequality(
        "khintchine_constant_raised",
        "constant",
        {"a": (-1.0, 1.0, (4,))},
        lambda a: (0.712 * np.linalg.norm(a), np.abs(FOUR_SIGNS @ a).mean()),
        witness={"a": np.array([1.0, 1.0, 0.0, 0.0])},
    ),
    # The sharp constant is 2 - sqrt(3) = 0.26795.
    Inequality(
        "discrete_wirtinger_constant_raised",
        "constant",
        {"x": (-1.0, 1.0, (5,))},
        lambda x: (0.2685 * (x @ x), x[0] ** 2 + np.sum(np.diff(x) ** 2) + x[-1] ** 2),
        witness={"x": np.array([0.5, 0.866, 1.0, 0.866, 0.5])},
    ),
    # The slope is unbounded at both ends.
    Inequality(
        "binary_entropy_is_lipschitz",
        "thin",
        {"p": (0.0, 1.0), "q": (0.0, 1.0)},
        lambda p, q: (abs(binary_entropy(p) - binary_entropy(q)), 9 * abs(p - q)),
        witness={"p": 0.0001, "q": 1e-06},
    ),
    # The ratio grows as log(p / q).
    Inequality(
        "kl_below_hellinger_multiple",
        "thin",
        {"p": (0.0, 1.0), "q": (1e-9, 1 - 1e-9)},
        lambda p, q: (binary_kl(p, q), 12 * squared_hellinger(p, q)),
        witness={"p": 0.1, "q": 1e-09},
    ),
    # Near a Jordan block the eigenvalues move as sqrt(shift).
    Inequality(
        "spectral_radius_is_lipschitz",
        "thin",
        {"a": (-1.0, 1.0, (2, 2)), "shift": (0.0, 1.0)},
        lambda a, shift: (
            spectral_radius(a + shift * np.array([[0.0, 0.0], [1.0, 0.0]])),
            spectral_radius(a) + 30 * shift,
        ),
        witness={"a": np.array([[0.5, 1.0], [0.0, 0.5]]), "shift": 0.00025},
    ),
    # The gap is quadratic, so it loses close to the diagonal.
    Inequality(
        "am_gm_gap_of_wrong_order",
        "thin",
        {"a": (1.0, 2.0), "b": (1.0, 2.0)},
        lambda a, b: (math.sqrt(a * b) + abs(a - b) ** 1.9 / 30, (a + b) / 2),
        witness={"a": 2.0, "b": 1.999},
    ),
    # Fails in a band around horizon / delta = exp(10), far below the typical ratio.
    Inequality(
        "log_below_tenth_power",
        "thin",
        {"horizon": (1.0, 1e9), "delta": (1e-6, 1.0)},
        lambda horizon, delta: (math.log(horizon / delta), 3.67 * (horizon / delta) ** 0.1),
        witness={"horizon": 11000.0, "delta": 0.5},
    ),
    # The approximation is an upper bound only once gap / sd exceeds about 2/3.
    Inequality(
        "chiani_gaussian_tail",
        "thin",
        {"gap": (0.6, 20.0), "sd": (0.1, 1.0)},
        lambda gap, sd: (
            special.ndtr(-gap / sd),
            math.exp(-((gap / sd) ** 2) / 2) / 12 + math.exp(-2 * (gap / sd) ** 2 / 3) / 4,
        ),
        witness={"gap": 0.61, "sd": 0.99},
    ),
    # The remainder does not vanish on the lines of equality off the diagonal.
    Inequality(
        "vasc_with_remainder",
        "thin",
        {"a": (0.0, 2.0), "b": (0.0, 2.0), "c": (0.0, 2.0)},
        lambda a, b, c: (
            3 * (a**3 * b + b**3 * c + c**3 * a) + ((a - b) * (b - c)) ** 2 / 2000,
            (a**2 + b**2 + c**2) ** 2,
        ),
        witness={"a": 0.950484, "b": 0.61126, "c": 0.188255},
    ),
    # A shallow dip opens between the modes once the offset exceeds 1.
    Inequality(
        "gaussian_mixture_is_log_concave",
        "thin",
        {"x": (-10.0, 10.0), "y": (-10.0, 10.0), "offset": (0.0, 1.01)},
        lambda x, y, offset: (
            (mixture_log_density(x, offset) + mixture_log_density(y, offset)) / 2,
            mixture_log_density((x + y) / 2, offset),
        ),
        witness={"x": -0.15, "y": 0.15, "offset": 1.01},
    ),
    # The ratio is unbounded at the vertices of the simplex.
    Inequality(
        "entropy_below_gini_multiple",
        "thin",
        {"logits": (-5.0, 5.0, (4,))},
        lambda logits: (entropy(np.exp(logits)), 5 * (1 - np.sum(special.softmax(logits) ** 2))),
        witness={"logits": np.array([4.9, -4.9, -4.9, -4.9])},
    ),
    # A multiplier above e fails next to the diagonal around 1 / e.
    Inequality(
        "cirtoaje_power_exchange",
        "thin",
        {"a": (0.01, 3.0), "b": (0.01, 3.0)},
        lambda a, b: (a ** (2.75 * b) + b ** (2.75 * a), a ** (2.75 * a) + b ** (2.75 * b)),
        witness={"a": 0.34, "b": 0.39},
    ),
    # The difference is zero wherever y = x ** (p - 1).
    Inequality(
        "young_with_slack",
        "margin",
        {"x": (0.0, 5.0), "y": (0.0, 5.0), "p": (1.2, 6.0)},
        lambda x, y, p: (x * y - young_bound(x, y, p), -1e-9),
        witness={"x": 2.0, "y": 4.0, "p": 3.0},
    ),
    # The minimum is 0.784293018.
    Inequality(
        "gamma_product_minimum_rounded_up",
        "margin",
        {"x": (0.1, 6.0), "y": (0.1, 6.0)},
        lambda x, y: (0.784293019, math.gamma(x) * math.gamma(y)),
        witness={"x": 1.461632145, "y": 1.461632145},
    ),
    # The maximum is log(4) = 1.3862943611.
    Inequality(
        "maximum_entropy_rounded_down",
        "margin",
        {"weights": (0.01, 1.0, (4,))},
        lambda weights: (entropy(weights), 1.38629436),
        witness={"weights": np.array([0.5, 0.5, 0.5, 0.5])},
    ),
    # Parallel vectors give equality without the factor.
    Inequality(
        "cauchy_schwarz_shrunk",
        "margin",
        {"x": (-1.0, 1.0, (3,)), "y": (-1.0, 1.0, (3,))},
        lambda x, y: (x @ y, (1 - 1e-9) * np.linalg.norm(x) * np.linalg.norm(y)),
        witness={"x": np.array([0.25, -0.5, 0.5]), "y": np.array([0.5, -1.0, 1.0])},
    ),
    # Commuting matrices give equality without the factor.
    Inequality(
        "golden_thompson_shrunk",
        "margin",
        {"a": (-2.0, 2.0, (3,)), "b": (-2.0, 2.0, (3,))},
        lambda a, b: (
            np.trace(linalg.expm(symmetric(a + b))),
            (1 - 1e-9) * np.trace(linalg.expm(symmetric(a)) @ linalg.expm(symmetric(b))),
        ),
        witness={"a": np.array([1.0, 0.5, -1.0]), "b": np.array([0.5, 0.25, -0.5])},
    ),
    # Equal laws have no divergence.
    Inequality(
        "gaussian_kl_has_a_floor",
        "margin",
        {"mean_p": (-5.0, 5.0), "mean_q": (-5.0, 5.0), "sd_p": (0.1, 10.0), "sd_q": (0.1, 10.0)},
        lambda mean_p, mean_q, sd_p, sd_q: (1e-9, gaussian_kl(mean_p, sd_p, mean_q, sd_q)),
        witness={"mean_p": 1.0, "mean_q": 1.0, "sd_p": 2.0, "sd_q": 2.0},
    ),
    # The minimum is -0.2172336282.
    Inequality(
        "sinc_minimum_rounded_up",
        "margin",
        {"x": (0.1, 30.0)},
        lambda x: (-0.217233627, math.sin(x) / x),
        witness={"x": 4.493409458},
    ),
    # The maximum is W(1 / e) = 0.2784645428.
    Inequality(
        "logistic_margin_peak_rounded_down",
        "margin",
        {"weight": (-5.0, 5.0), "feature": (-3.0, 3.0)},
        lambda weight, feature: (
            weight * feature * special.expit(-weight * feature) - 0.278464542,
            0.0,
        ),
        witness={"weight": 1.278464543, "feature": 1.0},
    ),
    # Below zero it fails by about |x|**3 / 12.
    Inequality(
        "pade_log_lower_below_zero",
        "margin",
        {"x": (-0.0023, 10.0)},
        lambda x: (2 * x / (2 + x), math.log1p(x)),
        witness={"x": -0.0023},
    ),
    # It reverses for powers below 1.
    Inequality(
        "bernoulli_power_just_below_one",
        "margin",
        {"x": (-0.9, 2.0), "power": (1 - 1e-9, 4.0)},
        lambda x, power: (1 + power * x, (1 + x) ** power),
        witness={"x": 2.0, "power": 0.999999999},
    ),
    # Needs rate * gain >= -0.6838.
    Inequality(
        "prod_log_bound_rate_too_large",
        "condition",
        {"rate": (0.0, 0.69), "gain": (-1.0, 1.0)},
        lambda rate, gain: (rate * gain - (rate * gain) ** 2, math.log1p(rate * gain)),
        witness={"rate": 0.69, "gain": -1.0},
    ),
    # Needs rate * reward <= 1.7932.
    Inequality(
        "exp_below_quadratic_filter_too_wide",
        "condition",
        {"rate": (0.0, 2.0), "reward": (-3.0, 3.0)},
        lambda rate, reward: (math.exp(rate * reward), 1 + rate * reward + (rate * reward) ** 2),
        keep=lambda rate, reward: rate * reward <= 1.8,
        witness={"rate": 1.0, "reward": 1.799},
    ),
    # It increases only from 1.4616.
    Inequality(
        "log_gamma_increases_too_early",
        "condition",
        {"x": (1.45, 10.0), "step": (0.0, 3.0)},
        lambda x, step: (math.lgamma(x), math.lgamma(x + step)),
        witness={"x": 1.45, "step": 0.01},
    ),
    # Powers above 1 are not operator monotone.
    Inequality(
        "loewner_heinz_power_above_one",
        "condition",
        {"diagonal": (0.1, 4.0, (2,)), "v": (-1.0, 1.0, (2,)), "power": (0.1, 1.01)},
        loewner_heinz,
        witness={"diagonal": np.array([0.1, 4.0]), "v": np.array([0.5, 0.5]), "power": 1.01},
    ),
    # Needs p >= 1.
    Inequality(
        "minkowski_order_below_one",
        "condition",
        {"x": (0.0, 1.0, (3,)), "y": (0.0, 1.0, (3,)), "p": (0.99, 5.0)},
        lambda x, y, p: (np.linalg.norm(x + y, p), np.linalg.norm(x, p) + np.linalg.norm(y, p)),
        witness={"x": np.array([1.0, 0.0, 0.5]), "y": np.array([0.0, 1.0, 0.5]), "p": 0.99},
    ),
    # Needs all three to be non-negative.
    Inequality(
        "schur_with_a_negative_term",
        "condition",
        {"a": (-0.01, 3.0), "b": (0.0, 3.0), "c": (0.0, 3.0)},
        lambda a, b, c: (
            0.0,
            a * (a - b) * (a - c) + b * (b - a) * (b - c) + c * (c - a) * (c - b),
        ),
        witness={"a": -0.01, "b": 1.0, "c": 1.0},
    ),
    # For small p the divisor 3 holds only up to an excess of about 1.8.
    Inequality(
        "chernoff_excess_too_large",
        "condition",
        {"p": (0.001, 0.3), "excess": (0.0, 1.9)},
        lambda p, excess: (-binary_kl((1 + excess) * p, p), -p * excess**2 / 3),
        witness={"p": 0.002, "excess": 1.9},
    ),
    # The upper tail is the lighter one only from p = 1/2.
    Inequality(
        "bernoulli_light_tail_misplaced",
        "condition",
        {"p": (0.0, 1.0), "rate": (-8.0, 8.0)},
        lambda p, rate: (bernoulli_log_mgf(p, rate), p * (1 - p) * rate**2 / 2),
        keep=lambda p, rate: (rate >= 0) == (p >= 0.49),
        witness={"p": 0.49, "rate": 0.1},
    ),
    # Needs power <= 1/2.
    Inequality(
        "jensen_shannon_power_is_a_metric",
        "condition",
        {"p": (0.0, 1.0), "q": (0.0, 1.0), "r": (0.0, 1.0), "power": (0.4, 0.505)},
        lambda p, q, r, power: (
            jensen_shannon(p, r) ** power,
            jensen_shannon(p, q) ** power + jensen_shannon(q, r) ** power,
        ),
        witness={"p": 0.45, "q": 0.5, "r": 0.55, "power": 0.505},
    ),
    # Needs every entry to be at most 1/2.
    Inequality(
        "ky_fan_beyond_one_half",
        "condition",
        {"x": (0.01, 0.52, (4,))},
        lambda x: (np.prod(x / (1 - x)) ** (1 / 4), x.sum() / (1 - x).sum()),
        witness={"x": np.array([0.49, 0.52, 0.52, 0.52])},
    ),
]
