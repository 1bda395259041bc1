"""The law of the chain (21) itself, in one or two dimensions, with no sampling.

After every step the law is a mixture of Gaussians of variance 2 gamma. Its density is tabulated
on a grid that moves with it, and each node becomes one component of the next mixture. The
trapezoid rule is spectrally accurate here except at kinks of the drift, so the error is estimated
by a second, coarser grid.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ...models import Floats, InputError, Schedule
from ..balls import effort
from ..line import LineLaw, line_wasserstein
from .potential import Potential, diameter, project

# Nodes to the standard deviation of one step's noise. At 1.25 a smooth drift leaves 1e-7.
COARSE, FINE = 1.25, 2.0
_REACH = 8.0
_NEGLIGIBLE = 1e-16


def practical_schedule(potential: Potential) -> Schedule:
    """varsigma = 1/L, gamma = 1/(4L), and steps until the start is forgotten to 1/sqrt(b)."""
    smoothing = 1 / potential.lipschitz
    contraction = math.log1p(-smoothing / 4 * potential.convexity)
    target = -math.log(diameter(potential.model.domain)) - math.log(potential.convexity) / 2
    steps = max(1, math.ceil(target / contraction))
    return Schedule(step_size=smoothing / 4, smoothing=smoothing, steps=steps)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussians of one standard deviation, one row of `centres` each: the state, unprojected."""

    centres: Floats
    weights: Floats
    sd: float

    def cdf(self, direction: Floats, points: Floats) -> Floats:
        """Of the state's component along a unit vector."""
        return np.array(ndtr((points[:, None] - self.centres @ direction) / self.sd) @ self.weights)

    def tabulate(self, density: float) -> tuple[Floats, Floats]:
        """Grid nodes, and the probabilities that the trapezoid rule gives them."""
        axes, kernels = [], []
        for centres in self.centres.T:
            # A component of small weight falls to nothing sooner.
            reach = self.sd * np.sqrt(2 * np.log(self.weights / _NEGLIGIBLE))
            spacing = self.sd / density
            axes.append(np.arange((centres - reach).min(), (centres + reach).max() + spacing, spacing))
            kernels.append(np.exp(-0.5 * np.minimum(((axes[-1][:, None] - centres) / self.sd) ** 2, 200)))
        masses = kernels[0] @ self.weights if len(axes) == 1 else (kernels[0] * self.weights) @ kernels[1].T
        nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        masses = masses.ravel() / masses.sum()
        return nodes[masses > _NEGLIGIBLE], masses[masses > _NEGLIGIBLE]


def drifted(potential: Potential, schedule: Schedule, points: Floats) -> Floats:
    """The mean of one transition from each point."""
    pull = (points - project(potential.model.domain, points)) / schedule.smoothing
    return points - schedule.step_size * (potential.gradient(points) + pull)


def chain_state(
    potential: Potential, schedule: Schedule, start: Floats, density: float = FINE
) -> Mixture:
    if potential.model.dim > 2:
        raise InputError("model", "the chain's law is tabulated in one or two dimensions only")
    sd = math.sqrt(2 * schedule.step_size)
    state = Mixture(drifted(potential, schedule, start[None]), np.ones(1), sd)
    for _ in range(schedule.steps - 1):
        nodes, masses = state.tabulate(density * effort())
        state = Mixture(drifted(potential, schedule, nodes), masses, sd)
    return state


def as_line_law(state: Mixture, clip: tuple[float, float], error: float = 0.0) -> LineLaw:
    centres = state.centres[:, 0]
    low, high = centres.min() - _REACH * state.sd, centres.max() + _REACH * state.sd

    def shape(points: Floats) -> Floats:
        squares = np.minimum(((points[:, None] - centres) / state.sd) ** 2, 200)
        return np.array(np.exp(-0.5 * squares) @ state.weights)

    edges = np.linspace(low, high, math.ceil((high - low) / state.sd) + 1)
    return LineLaw(shape, edges, clip=clip, error=error)


def chain_law(potential: Potential, schedule: Schedule, start: Floats) -> LineLaw:
    """Q_t in one dimension: the law of the projected final state."""
    low, high = project(potential.model.domain, np.array([[-1e100], [1e100]]))[:, 0]
    coarse, fine = (chain_state(potential, schedule, start, density) for density in (COARSE, FINE))
    gap = line_wasserstein(as_line_law(coarse, (low, high)), as_line_law(fine, (low, high)))
    return as_line_law(fine, (low, high), error=2 * (gap.mid + gap.radius))
