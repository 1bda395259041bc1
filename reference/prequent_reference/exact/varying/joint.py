"""All states and outcomes as one Gaussian vector, in ball arithmetic. Nothing here is a filter."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import arb, arb_mat
from numpy.typing import NDArray

from ...models import Floats, VaryingStateSpace
from ...models.varying_state_space import unpacked
from ..balls import column, matrix, midpoints, refined
from ..gaussian import log_evidence

_Places: TypeAlias = NDArray[np.intp]


class Joint(NamedTuple):
    """The outcomes come first, round by round. Then come the states, one more than the rounds."""

    mean: NDArray[Any]
    cov: NDArray[Any]
    ys: Floats

    def part(self, rows: _Places, columns: _Places) -> arb_mat:
        return arb_mat(len(rows), len(columns), self.cov[np.ix_(rows, columns)].ravel().tolist())

    def seen_before(self, end: int) -> _Places:
        return np.flatnonzero(~np.isnan(self.ys[:end]))

    def misses(self, seen: _Places) -> list[arb]:
        return [y - mean for y, mean in zip(self.ys[seen].tolist(), self.mean[seen], strict=True)]

    def conditional(self, wanted: _Places, seen: _Places) -> tuple[arb_mat, arb_mat]:
        mean, cov = column(list(self.mean[wanted])), self.part(wanted, wanted)
        if not len(seen):
            return mean, cov
        cross = self.part(seen, wanted)
        gain = self.part(seen, seen).solve(cross, nonstop=True).transpose()
        return mean + gain * column(self.misses(seen)), cov - gain * cross


def joint_of(model: VaryingStateSpace, xs: Floats, ys: Floats, with_states: bool = False) -> Joint:
    """Every variable is a linear map of the first state, the kicks and the noises."""
    from scipy.linalg import block_diag

    step, dim, size = unpacked(xs, model.dim, model.outputs), model.dim, model.outputs
    sources = block_diag(model.prior_cov, *step.process_cov, *step.noise_cov)
    kicks, noises = np.split(np.eye(len(sources)), [dim * (len(xs) + 1)])
    means, maps = [column(model.prior_mean)], [matrix(kicks[:dim])]
    outcome_means, outcome_maps = [], []
    for t in range(len(xs)):
        view, move = matrix(step.observation[t]), matrix(step.transition[t])
        outcome_means.append(view * means[t])
        outcome_maps.append(view * maps[t] + matrix(noises[t * size : (t + 1) * size]))
        means.append(move * means[t] + column(step.shift[t]))
        maps.append(move * maps[t] + matrix(kicks[(t + 1) * dim : (t + 2) * dim]))
    if with_states:
        outcome_means, outcome_maps = outcome_means + means, outcome_maps + maps
    whole = arb_mat([row for block in outcome_maps for row in block.tolist()])
    cov = whole * matrix(sources) * whole.transpose()
    mean = [entry for block in outcome_means for entry in block.entries()]
    return Joint(np.array(mean, dtype=object), np.array(cov.tolist(), dtype=object), ys.ravel())


def rounds(
    model: VaryingStateSpace, xs: Floats, ys: Floats
) -> tuple[list[arb], list[arb], list[arb]]:
    """Each round's loss; and its predictive mean and covariance, flattened."""
    size = model.outputs

    def compute(_: int) -> list[arb]:
        law, losses, means, covs = joint_of(model, xs, ys), [], [], []
        for t, y in enumerate(ys):
            mean, cov = law.conditional(np.arange(size) + t * size, law.seen_before(t * size))
            own = Joint(
                np.array(mean.entries(), dtype=object), np.array(cov.tolist(), dtype=object), y
            )
            losses.append(total_loss(own))
            means += mean.entries()
            covs += cov.entries()
        return [*losses, *means, *covs]

    balls = refined(compute)
    return balls[: len(ys)], balls[len(ys) : len(ys) + ys.size], balls[len(ys) + ys.size :]


def total_loss(law: Joint) -> arb:
    seen = law.seen_before(len(law.ys))
    return -log_evidence(law.part(seen, seen), law.misses(seen))


def states(model: VaryingStateSpace, xs: Floats, ys: Floats) -> list[tuple[Floats, Floats]]:
    """The mean and covariance of the state in each round and at the next, given all the rows."""
    if not len(ys):
        return [(model.prior_mean, model.prior_cov)]
    dim, count = model.dim, len(ys) + 1

    def compute(_: int) -> list[arb]:
        law = joint_of(model, xs, ys, with_states=True)
        mean, cov = law.conditional(ys.size + np.arange(count * dim), law.seen_before(ys.size))
        own = [cov[t * dim + i, t * dim + j] for t, i, j in np.ndindex(count, dim, dim)]
        return [*mean.entries(), *own]

    values = midpoints(column(refined(compute)))[:, 0]
    means, covs = np.split(values, [count * dim])
    return list(zip(means.reshape(count, dim), covs.reshape(count, dim, dim), strict=True))
