"""The quadratic Wasserstein distance between the package's laws."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from flint import arb, arb_mat, fmpq

from ..models import Discrete, Draws, Floats, InputError, MultivariateNormal, Normal, Point
from ..models.validation import frozen_array
from .balls import cholesky, matrix, precision, rational, root, square, total
from .bures import squared_bures
from .enclosure import Enclosure
from .line import LineLaw, line_wasserstein, quantiles_of

Law: TypeAlias = Normal | MultivariateNormal | Point | Discrete | Draws | LineLaw
# The linear programme has this many unknowns at most, one for each pair of atoms.
MOST_PAIRS = 250_000


def wasserstein(first: Law, second: Law) -> Enclosure:
    """W2. It is rigorous between Gaussians and between discrete laws, and a `Point` is both.

    Other laws must be on the line, and then the error is an estimate.
    """
    for name, law in (("first", first), ("second", second)):
        if not isinstance(law, Law):
            raise InputError(name, f"expected a law, got {law!r}")
    if _dim(first) != _dim(second):
        raise InputError("second", f"has dimension {_dim(second)}, but first has {_dim(first)}")
    gaussian, atomic = Normal | MultivariateNormal | Point, Point | Discrete | Draws
    with precision():
        if isinstance(first, gaussian) and isinstance(second, gaussian):
            gaps = zip(np.ravel(first.mean).tolist(), np.ravel(second.mean).tolist(), strict=True)
            spread = squared_bures(_factor("first", first), _factor("second", second))
            return Enclosure.of(root(total(square(arb(a) - b) for a, b in gaps) + spread))
        if isinstance(first, atomic) and isinstance(second, atomic):
            return Enclosure.of(root(squared_discrete(_atoms(first), _atoms(second))))
    if _dim(first) != 1:
        raise InputError("second", "past one dimension, both laws must be Gaussian or discrete")
    return line_wasserstein(quantiles_of(_on_line(first)), quantiles_of(_on_line(second)))


def squared_discrete(first: Discrete, second: Discrete) -> arb:
    if _dim(first) == 1:
        return arb(_sorted_cost(first, second))
    return _programme_cost(first, second, [1.0] * _dim(first))


def transport_cost(first: Discrete, second: Discrete, axis_weights: Any = None) -> Enclosure:
    """W2 squared by linear programming, with cost sum_j axis_weights[j] (x_j - y_j)^2."""
    dim = _dim(first)
    scales = frozen_array("axis_weights", np.ones(dim) if axis_weights is None else axis_weights, 1)
    if not _dim(second) == len(scales) == dim or scales.min() < 0:
        raise InputError("axis_weights", "both laws and the weights need one dimension, all >= 0")
    with precision():
        return Enclosure.of(_programme_cost(first, second, scales.tolist()))


def masses(law: Discrete) -> list[fmpq]:
    weights = [rational(weight) for weight in law.weights]
    whole = sum(weights, fmpq(0))
    return [weight / whole for weight in weights]


def _sorted_cost(first: Discrete, second: Discrete) -> fmpq:
    """On the line the monotone coupling is optimal, and its cost is a rational number."""
    ours, theirs = (
        sorted(zip(map(rational, law.points[:, 0]), masses(law), strict=True))
        for law in (first, second)
    )
    cost = fmpq(0)
    while ours and theirs:
        (x, supply), (y, demand) = ours.pop(), theirs.pop()
        moved = min(supply, demand)
        cost += moved * (x - y) ** 2
        if supply > moved:
            ours.append((x, supply - moved))
        if demand > moved:
            theirs.append((y, demand - moved))
    return cost


def _programme_cost(first: Discrete, second: Discrete, scales: Sequence[float]) -> arb:
    """HiGHS only proposes. Its plan and its prices are certified in exact arithmetic."""
    if len(first.points) * len(second.points) > MOST_PAIRS:
        raise InputError("second", f"the two laws may have at most {MOST_PAIRS} pairs of atoms")
    supply, demand, weights = masses(first), masses(second), [rational(s) for s in scales]
    ours, theirs = ([list(map(rational, row)) for row in law.points] for law in (first, second))
    cost = [
        [
            sum((w * (a - b) ** 2 for w, a, b in zip(weights, x, y, strict=True)), fmpq(0))
            for y in theirs
        ]
        for x in ours
    ]
    if min(len(ours), len(theirs)) == 1:
        pairs = (
            (s * d, c)
            for s, row in zip(supply, cost, strict=True)
            for d, c in zip(demand, row, strict=True)
        )
        return total(arb(mass * c) for mass, c in pairs)
    dearest = max(map(max, cost))
    if dearest == 0:
        return arb(0)
    relative = np.array([[float(c / dearest) for c in row] for row in cost])
    plan, prices = _propose(relative, np.array([float(mass) for mass in supply + demand]))

    # Any prices at the sources, with the best reply at the targets, bound the cost from below.
    offered = [rational(price) * dearest for price in prices]
    replies = [
        min(c - p for c, p in zip(line, offered, strict=True)) for line in zip(*cost, strict=True)
    ]
    lower = sum((m * p for m, p in zip(supply + demand, offered + replies, strict=True)), fmpq(0))

    # Any plan, once the mass that it misplaces is moved at the highest cost, bounds it above.
    upper, unsent, unmet = fmpq(0), list(supply), list(demand)
    for i, j in _leaves_first(plan):
        moved = min(unsent[i], unmet[j])
        unsent[i], unmet[j], upper = unsent[i] - moved, unmet[j] - moved, upper + moved * cost[i][j]
    upper += dearest * sum(unsent, fmpq(0))
    return arb(lower).union(arb(upper)).nonnegative_part()


def _leaves_first(plan: Floats) -> Iterator[tuple[int, int]]:
    """The routes of a basic plan form a forest. From the leaves in, each one's mass is forced, so
    it can be found again with no rounding."""
    routes = np.argwhere(plan > 0)
    while len(routes):
        sources, targets = (np.bincount(ends)[ends] for ends in routes.T)
        degrees = np.minimum(sources, targets)
        yield from map(tuple, routes[degrees == degrees.min()].tolist())
        routes = routes[degrees > degrees.min()]


def _propose(cost: Floats, marginals: Floats) -> tuple[Floats, Floats]:
    from scipy import sparse
    from scipy.optimize import linprog

    rows, columns = cost.shape
    cells = np.arange(cost.size)
    where = np.concatenate((cells // columns, rows + cells % columns)), np.tile(cells, 2)
    sums = sparse.csr_array((np.ones(2 * cost.size), where))
    # The solver's tolerances are absolute, so scaling the costs up tightens its prices.
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    answer = linprog(
        1e4 * cost.ravel(), A_eq=sums, b_eq=marginals, method="highs-ds", options=options
    )
    if not answer.success:
        return np.zeros(cost.shape), np.zeros(rows)
    return answer.x.reshape(cost.shape), answer.eqlin.marginals[:rows] / 1e4


def _dim(law: Law) -> int:
    if isinstance(law, Discrete | Draws):
        return int(law.points.shape[1])
    return 1 if isinstance(law, LineLaw) else int(np.size(law.mean))


def _atoms(law: Point | Discrete | Draws) -> Discrete:
    if isinstance(law, Discrete):
        return law
    return Discrete(points=[np.ravel(law.mean)] if isinstance(law, Point) else law.points)


def _on_line(law: Law) -> LineLaw | Normal | Discrete:
    if isinstance(law, MultivariateNormal):
        return Normal(mean=law.mean[0], var=law.cov[0, 0])
    return law if isinstance(law, LineLaw | Normal) else _atoms(law)


def _factor(name: str, law: Normal | MultivariateNormal | Point) -> arb_mat:
    if isinstance(law, Point):
        return arb_mat(_dim(law), 1)
    if isinstance(law, Normal):
        return arb_mat([[arb(law.var).sqrt()]])
    if law.factor is not None:
        return matrix(law.factor)
    # Rational pivots tell a singular covariance from an indefinite one.
    factor = cholesky([[rational(entry) for entry in row] for row in law.cov])
    if not (law.cov == law.cov.T).all() or not all(e.is_finite() for e in factor.entries()):
        raise InputError(name, "cov is not exactly symmetric positive semidefinite; give a factor")
    return factor
