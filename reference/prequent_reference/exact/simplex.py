"""The transportation problem, solved in whole numbers by the network simplex method.

A float64 solver cannot tell small costs apart beside a large one, so nothing here is rounded.

Sources are the nodes 0 to n - 1, and targets the nodes from n on. A basic plan is a spanning tree
of routes. Prices at the nodes make each of its routes break even, and the plan is optimal once no
other route would make a profit. The masses are perturbed so that no route of a basic plan is ever
empty. Every pivot then lowers the cost, so the method cannot cycle.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The routes at each node: the node at the other end, and the mass that is moved.
_Routes = list[dict[int, int]]


def least_cost(cost: NDArray[Any], supply: list[int], demand: list[int]) -> int:
    """The cost of the best plan. `cost` holds Python integers, and the masses have one sum."""
    sources, targets = (np.flatnonzero([mass > 0 for mass in side]) for side in (supply, demand))
    cost = cost[np.ix_(sources, targets)]
    masses = [supply[i] for i in sources] + [demand[j] for j in targets]
    count = len(sources)
    # A basis that is feasible for these masses is feasible for the true ones.
    perturbed = [2 * count * mass + (node < count) for node, mass in enumerate(masses)]
    perturbed[-1] += count
    tree = _Tree(cost, _cheapest_first(cost, perturbed))

    source = settled = 0
    while settled < count:
        reduced = cost[source] - tree.prices[count:]
        target = int(np.argmin(reduced))
        if reduced[target] < tree.prices[source]:
            tree.pivot(source, count + target)
            settled = 0
        else:
            settled += 1
        source = (source + 1) % count
    return int(sum(mass * price for mass, price in zip(masses, tree.prices, strict=True)))


def _cheapest_first(cost: NDArray[Any], masses: list[int]) -> _Routes:
    count, left = len(cost), list(masses)
    routes: _Routes = [{} for _ in masses]
    for place in np.argsort(cost, axis=None, kind="stable").tolist():
        source, target = divmod(place, cost.shape[1])
        if moved := min(left[source], left[count + target]):
            routes[source][count + target] = routes[count + target][source] = moved
            left[source] -= moved
            left[count + target] -= moved
    return routes


class _Tree:
    """A basic plan, hung from node 0, with its prices."""

    def __init__(self, cost: NDArray[Any], routes: _Routes) -> None:
        self.cost, self.routes = cost.tolist(), routes
        self.parents, self.depths = [0] * len(routes), [0] * len(routes)
        self.prices = np.zeros(len(routes), dtype=object)
        for child in routes[0]:
            self._hang(child, 0)

    def pivot(self, source: int, target: int) -> None:
        """Open this route, and send mass round the cycle that it closes until another is empty."""
        ends = [source, target]
        rising: list[tuple[int, int, int]] = []
        falling: list[tuple[int, int, int]] = []
        while ends[0] != ends[1]:
            side = int(self.depths[ends[1]] > self.depths[ends[0]])
            node = ends[side]
            ends[side] = self.parents[node]
            same_kind = (node < len(self.cost)) == (side == 0)
            (falling if same_kind else rising).append((node, ends[side], side))
        lower, upper, side = min(falling, key=lambda route: self.routes[route[0]][route[1]])
        moved = self.routes[lower][upper]
        for change, routes in ((moved, rising), (-moved, falling)):
            for node, parent, _ in routes:
                self.routes[node][parent] += change
                self.routes[parent][node] += change
        del self.routes[lower][upper], self.routes[upper][lower]
        self.routes[source][target] = self.routes[target][source] = moved
        self._hang(*((source, target) if side == 0 else (target, source)))

    def _hang(self, top: int, parent: int) -> None:
        """Set the parents, depths and prices of the branch that begins at `top`."""
        waiting, count = [(top, parent)], len(self.cost)
        while waiting:
            node, parent = waiting.pop()
            source, target = (node, parent) if node < count else (parent, node)
            self.parents[node], self.depths[node] = parent, self.depths[parent] + 1
            self.prices[node] = self.cost[source][target - count] - self.prices[parent]
            waiting += [(child, node) for child in self.routes[node] if child != parent]
