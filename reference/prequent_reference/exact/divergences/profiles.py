"""Any law on the line as a float64 density and atoms, to be set against a `LineLaw`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...models import Floats, NegativeBinomial
from ..balls import precision
from ..line import PANELS, LineLaw
from .bells import Bell
from .forms import Atoms, Form
from .series import Terms

# A density that is this far below its peak at an edge has faded, and was not cut off.
_FADED = 1e-14
_SMALLEST = 1e-290


@dataclass(frozen=True, eq=False)
class Profile:
    """A density and atoms, whose masses add up to 1. By default there is no density.

    Attributes:
        log_density: Of the distance from `centre`. It is smooth between neighbouring `edges`.
        support: The density is surely 0 outside this.
        width: A distance over which the density changes.
        blur: An estimate of the relative error in the density.
    """

    atoms: dict[float, float]
    log_density: Callable[[Floats], Floats] = lambda offsets: np.full_like(offsets, -np.inf)
    edges: Floats = field(default_factory=lambda: np.zeros(0))
    centre: float = 0.0
    support: tuple[float, float] = (0.0, 0.0)
    width: float = math.inf
    blur: float = 0.0

    def logs(self, points: Floats, origin: float) -> Floats:
        return self.log_density(points + (origin - self.centre))


def profile_of(law: Form, walls: list[float]) -> Profile:
    """`walls` are the only places where the other law can have atoms."""
    if isinstance(law, LineLaw):
        return _of_line_law(law)
    if isinstance(law, Atoms):
        return Profile({x: float(mass) for (x,), mass in law.masses.items()})
    with precision():
        if not isinstance(law, NegativeBinomial):
            return _of_bell(Bell.of(law))
        counts = {float(x) for x in walls if x >= 0 and float(x).is_integer()}
        masses = {x: float(Terms.of(law).log(int(x)).exp()) for x in counts}
    # All other atoms meet nothing, so they may as well be one.
    return Profile(masses | {math.inf: max(0.0, 1 - sum(masses.values()))})


def _of_bell(law: Bell) -> Profile:
    peak, width = float(law.log_peak()), float(law.width)
    df = None if law.df is None else float(law.df)
    knee = width * math.sqrt(2 if df is None else max(df, 1))

    def log_density(offsets: Floats) -> Floats:
        if df is None:
            return peak - (offsets / knee) ** 2
        squares = (offsets / knee) ** 2
        far = 2 * (np.log(np.abs(offsets)) - math.log(knee))
        return np.array(peak - (df + 1) / 2 * np.where(squares < 1e30, np.log1p(squares), far))

    steps = np.arange(40.0) if df is None else np.append(np.arange(16.0), 2.0 ** np.arange(4, 200))
    edges = width * np.union1d(-steps, steps)
    edges = edges[np.abs(edges) < 1e300]
    return Profile({}, log_density, edges, float(law.loc), (-math.inf, math.inf), width)


def _of_line_law(law: LineLaw) -> Profile:
    heights = law.shape(law.edges)
    low, high = (x - law.centre for x in law.clip)
    edges, ends = law.edges, []
    for side, sign in ((0, -1), (-1, 1)):
        faded = 0 < heights[side] < _FADED * heights.max()
        ends.append(sign * math.inf if faded else float(law.edges[side]))
        if faded:
            edges = np.union1d(edges, _continued(law, float(law.edges[side]), sign))
    edges = np.unique(np.clip(edges, low, high))

    def log_density(offsets: Floats) -> Floats:
        inside = np.clip(offsets, edges[0], edges[-1])
        values = np.log(np.maximum(law.shape(inside), 0)) - math.log(law.whole)
        return np.where(inside == offsets, values, -np.inf)

    below, above = law.beyond_walls()
    atoms = {float(x): mass for x, mass in zip(law.clip, (below, above), strict=True) if mass > 0}
    if law.clip[0] == law.clip[1]:
        atoms = {float(law.clip[0]): 1.0}
    support = (law.centre + max(ends[0], low), law.centre + min(ends[1], high))
    width = law.whole / float(np.max(law.shape((law.edges[1:] + law.edges[:-1]) / 2)))
    return Profile(atoms, log_density, edges, law.centre, support, width, 4 * law.error / width)


def _continued(law: LineLaw, edge: float, sign: int) -> Floats:
    """More edges, for as long as the density goes on falling and float64 holds it."""
    steps = (np.arange(PANELS + 1) / PANELS) ** 2 * 8 * (law.edges[-1] - law.edges[0])
    heights = law.shape(edge + sign * steps)
    falling = (heights[1:] < heights[:-1]) & (heights[1:] > _SMALLEST)
    return np.array(edge + sign * steps[1:][np.logical_and.accumulate(falling)])
