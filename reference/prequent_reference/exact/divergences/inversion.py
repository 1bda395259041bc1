"""Total variation between normal laws with different covariances, by one rigorous integral.

Let M(s) be the integral of p^s q^(1-s). The integral of M(s) / (2 pi i s (s - 1)) up the line
Re s = c is the total variation if c > 1, and that less 1 if 0 < c < 1. This is the inversion of
Gil-Pelaez and Imhof for both laws at once. All singularities are real, so the path may lean to
the side where the integrand decays instead of oscillating.
"""

from flint import acb, arb, fmpq_mat

from ..balls import (
    effort,
    precision,
    root,
    square,
    total,
    within,
)
from .axes import Axis, diagonalised
from .common import magnitude

_GOAL = 60
_MOST_STEPS = 120
_MOST_EVALUATIONS = 1500
# Within 45 degrees of the vertical, a factor exp(s^2) still decays.
_DIRECTIONS = (1j, 0.5 + 0.875j, -0.5 + 0.875j)


def variation_by_inversion(
    gap: fmpq_mat, ours: fmpq_mat, theirs: fmpq_mat, squared_hellinger: arb
) -> arb:
    if not squared_hellinger.is_finite():
        return arb.nan()
    with precision():
        distance = root(squared_hellinger)
        bracket = squared_hellinger.union(root(1 - square(1 - squared_hellinger)))
        if bracket.rad() < distance * arb(2) ** (-_GOAL * effort()):
            return bracket  # The laws barely overlap.
        guard = magnitude(1 / distance.mid())
    fault = arb.pos_inf()
    for bits in (256, 1024, 4096):
        previous = fault
        with precision(bits + 2 * guard):
            axes, fault = diagonalised(gap, ours, theirs, distance * arb(2) ** (-_GOAL * effort()))
        if fault < distance * 2.0**-40 or previous / 2 < fault < 1:
            break
    if not fault < bracket.rad():
        return bracket
    with precision():
        value = _integral(axes, distance.mid()) + within(fault)
        return value if value.rad() < bracket.rad() else bracket


class _Integrand:
    """M(s) / (s (s - 1)), in a form that is tight on wide balls of about this size."""

    def __init__(self, axes: list[Axis], size: arb) -> None:
        self._near: list[Axis] = []
        self._far: list[Axis] = []
        for axis in axes:
            (self._far if abs(axis.excess) * size > 1 else self._near).append(axis)
        # Terms that grow like s may cancel, which balls see only if they are added first.
        self._slope = total(axis.log_var / 2 for axis in axes)
        self._slope += total(axis.shift / axis.excess for axis in self._far)

    def __call__(self, s: acb, analytic: bool = False) -> acb:
        exponent, product, inverse = s * self._slope, s * (s - 1), 1 / s
        for axis in self._near:
            blend = 1 + s * axis.excess
            exponent += product * axis.shift / blend - blend.log(analytic=analytic) / 2
        for axis in self._far:
            exponent -= axis.shift * axis.var / axis.excess / (inverse + axis.excess)
            exponent -= (1 + s * axis.excess).log(analytic=analytic) / 2
        return exponent.exp() * inverse / (s - 1)


def _integral(axes: list[Axis], distance: arb) -> arb:
    # Close laws start right of both poles, where nothing cancels; 1 + s * excess stays positive.
    close = distance < 1 / 16
    start = (1 / (8 * distance)).mid() if close else arb(0.5)
    if not all(1 + start * axis.excess > 0 for axis in axes):
        return arb.nan()
    tolerance = distance * arb(2) ** (-_GOAL * effort())
    point, step, whole = acb(start), start / 2, acb(0)
    for _ in range(_MOST_STEPS):
        integrand = _Integrand(axes, abs(point))
        ends = [(point + step * acb(direction)).mid() for direction in _DIRECTIONS]
        end = min(ends, key=lambda s: abs(integrand(s) * s * (s - 1)).mid())
        whole += acb.integral(
            integrand,
            point,
            end,
            abs_tol=tolerance,
            rel_tol=tolerance / distance,
            eval_limit=_MOST_EVALUATIONS * effort(),
        )
        point, step = end, end.imag
        rest = _straight_up(axes, point)
        if rest < tolerance or not whole.rad() < distance:
            break
    return (whole.imag + within(rest)) / arb.pi() + (0 if close else 1)


def _straight_up(axes: list[Axis], s: acb) -> arb:
    """A bound on the integral from s to s + i infinity.

    On the way only the factors exp(k / blend) of M, with k >= 0, can grow, and only up to 1.
    """
    bound = abs(_Integrand(axes, abs(s))(s) * s * (s - 1)) / s.imag
    for axis in axes:
        blend = 1 + s * axis.excess
        if not blend.real > 0:
            bound *= (axis.shift * axis.var / square(axis.excess) * abs((1 / blend).real)).exp()
    return bound
