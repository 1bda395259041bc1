"""Choose between the joint Gaussian and the filter."""

from ...models import Floats, InputError, VaryingStateSpace
from ..balls import refined
from ..enclosure import Enclosure
from ..forecasts import Forecasts, batch_loss, forecasts
from ..normal import from_moments, rounded_moments
from . import filtering, joint

# In variables: the entries of all the states and outcomes. The work is cubic in them.
_CERTIFIED, _MOST_BATCH = 160, 1000


def _variables(model: VaryingStateSpace, ys: Floats) -> int:
    return len(ys) * (model.dim + model.outputs)


@forecasts.register
def _forecasts(
    model: VaryingStateSpace, xs: Floats, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    estimated = filtering.moments(model, xs, ys)
    if quick or _variables(model, ys) > _CERTIFIED:
        return from_moments(estimated, ys)
    losses, means, covs = joint.rounds(model, xs, ys)
    mean, cov, error = rounded_moments(means, covs, len(ys))
    moments = estimated._replace(mean=mean, cov=cov, error=error)
    return from_moments(moments, ys, [Enclosure.of(loss) for loss in losses])


@batch_loss.register
def _batch_loss(model: VaryingStateSpace, xs: Floats, ys: Floats) -> Enclosure:
    if (variables := _variables(model, ys)) > _MOST_BATCH:
        problem = f"one batch is limited to {_MOST_BATCH:,} states and outcomes, got {variables:,}"
        raise InputError("ys", problem)
    return Enclosure.of(refined(lambda _: [joint.total_loss(joint.joint_of(model, xs, ys))])[0])
