"""The checks, in the order of the report. Each is a function of a subject and one case."""

from . import accuracy, contracts, convergence, endurance, posterior
from .base import Check

CHECKS: dict[str, Check] = {
    check.name: check
    for check in (
        accuracy.agreement,
        accuracy.long_stream,
        accuracy.thousands_of_rows,
        accuracy.excess_loss,
        convergence.convergence,
        accuracy.telescoping,
        accuracy.update_loss,
        accuracy.normalised,
        contracts.batch_equals_online,
        contracts.order_invariance,
        contracts.predict_is_pure,
        contracts.inputs_untouched,
        contracts.resume,
        contracts.independence,
        posterior.posterior_valid,
        posterior.posterior_distance,
        posterior.smoothed,
        endurance.finite_when_quiet,
        endurance.stress,
    )
}
