"""Divergences between negative binomial laws: closed forms where there are any, else series."""

from flint import arb, ctx, fmpq

from ...models import NegativeBinomial
from ..balls import root, total, within
from .common import Kind, magnitude, tight
from .series import Terms, Window

# Arb's hypergeometric function is quick while n is at most this.
_SMALL_N = 200


def between_counts(kind: Kind, first: NegativeBinomial, second: NegativeBinomial) -> arb:
    ours, theirs = Terms.of(first), Terms.of(second)
    if kind is Kind.KL:
        return tight(lambda: _kl(ours, theirs))
    if kind is Kind.CHI_SQUARED:
        # The terms p^2 / q go as limit^k k^(2 n1 - n2 - 1).
        limit = (1 - ours.p) ** 2 / (1 - theirs.p)
        if limit > 1 or (limit == 1 and theirs.n <= 2 * ours.n):
            return arb.pos_inf()
        return tight(lambda: _log_second_moment(ours, theirs, limit).expm1())
    # These two are symmetric, and need only the window of the law with the shorter one.
    narrow, wide = sorted((ours, theirs), key=lambda terms: terms.var + 1 / terms.p**2)
    method = _variation if kind is Kind.VARIATION else _squared_hellinger
    return tight(lambda: method(narrow, wide))


def _kl(ours: Terms, theirs: Terms) -> arb:
    last_step = arb((1 - ours.p) / (1 - theirs.p)).log()
    if ours.n == theirs.n:
        return arb(ours.p / theirs.p).log() * ours.n + last_step * ours.mean
    window = ours.window()
    start, stop = window.counts.start, window.counts.stop

    def log_ratio(k: int) -> arb:
        return ours.log(k) - theirs.log(k)

    def step(k: int) -> arb:
        return arb(ours.ratio(k) / theirs.ratio(k)).log()

    value, current = arb(0), log_ratio(start)
    n, other_n = arb(ours.n), arb(theirs.n)
    for k, mass in zip(window.counts, ours.over(window.counts), strict=True):
        value += mass * current
        current += last_step + ((n + k) / (other_n + k)).log()
    # The steps of the log ratio are monotone, so those at the ends bound the rest.
    steepest = abs(step(0)) + abs(last_step)
    below = window.below * (abs(log_ratio(start)) + steepest * start)
    above = window.above * (abs(log_ratio(stop)) + steepest / (1 - window.decay))
    return value + within(below + above)


def _variation(ours: Terms, theirs: Terms) -> arb:
    window = ours.window()
    pairs = zip(ours.over(window.counts), theirs.over(window.counts), strict=True)
    return total((p - q).max(0) for p, q in pairs) + within(window.below + window.above)


def _squared_hellinger(ours: Terms, theirs: Terms) -> arb:
    if ours.n == theirs.n:
        # 1 - sqrt(q1 q2), without the cancellation that a small p would bring.
        failures = (1 - ours.p) * (1 - theirs.p)
        success = arb(1 - failures) / (1 + arb(failures).sqrt())
        return -((arb(ours.p * theirs.p).sqrt() / success).log() * ours.n).expm1()
    window = ours.window()
    pairs = zip(ours.over(window.counts), theirs.over(window.counts), strict=True)
    affinity = their_mass = arb(0)
    for p, q in pairs:
        affinity += root(p * q)
        their_mass += q
    left_out = root((window.below + window.above) * (1 - their_mass))  # By Cauchy-Schwarz.
    return 1 - affinity + within(left_out)


def _log_second_moment(ours: Terms, theirs: Terms, limit: fmpq) -> arb:
    """The log of the sum of p^2 / q, which is its first term times 2F1(n1, n1; n2; limit)."""
    n, other_n = ours.n, theirs.n

    def log(k: int) -> arb:
        return 2 * ours.log(k) - theirs.log(k)

    def ratio(k: int) -> fmpq:
        return ours.ratio(k) ** 2 / theirs.ratio(k)

    if n == other_n:
        return log(0) - arb(1 - limit).log() * n
    if limit == 1:  # Gauss's theorem.
        gammas = arb(other_n).lgamma() + arb(other_n - 2 * n).lgamma()
        return log(0) + gammas - 2 * arb(other_n - n).lgamma()
    if limit > fmpq(9, 10) and max(n, other_n) <= _SMALL_N:
        with ctx.workprec(ctx.prec + magnitude(1 / (1 - limit))):
            return log(0) + arb(limit).hypgeom_2f1(arb(n), arb(n), arb(other_n)).log()
    window = Window.around_mode(log, ratio, limit)
    pairs = zip(ours.over(window.counts), theirs.over(window.counts), strict=True)
    return (total(p * p / q for p, q in pairs) + within(window.below + window.above)).log()
