"""From a claim's sides to the formulas that a proof has to bound."""

import math
import random
import warnings
from collections.abc import Sequence

from prequent_reference.exact.balls import precision

from .. import tolerances
from ..claim import Claim, comparisons_in
from ..comparison import Comparison
from ..errors import describe_error, trail_of
from ..formula import IDENTITY, Formula, Step, Tape, Unprovable
from ..sampling import Experiment
from ..stand_ins import standing_in
from .bounds import Problem
from .intervals import Ranges, Undefined
from .smooth import needed_for

# The quadratic's bound takes up to 2^n steps, and the boxes needed grow faster still.
MOST_VARIABLES, MOST_STEPS = 8, 5000
_SPOT_CHECKS = 16


def problems_of(claim: Claim) -> list[Problem] | str:
    """One for each comparison that the sides make; or else why they cannot be proved."""
    assert claim.over is not None
    if len(claim.over) > MOST_VARIABLES:
        return f"a proof takes at most {MOST_VARIABLES} variables"
    try:
        problems = _recorded(claim)
        if problems != _recorded(claim):
            return "the sides change from one call to the next"
    except Unprovable as refusal:
        return "\n".join([f"the sides are not a formula: {refusal}", *trail_of(refusal)])
    except Exception as error:
        return f"the sides are not a formula: on its variables they raised {describe_error(error)}"
    try:
        return _disagreement(claim, problems) or problems
    except Exception as error:
        return f"at a point of the box, the sides raised {describe_error(error)}"


def _recorded(claim: Claim) -> list[Problem]:
    over, experiment = claim.over or {}, Experiment(lambda: 0)
    tape = Tape(len(over), MOST_STEPS)
    with standing_in(), experiment.running():
        answer = claim.sides(**dict(zip(over, tape.variables, strict=True)))
        gaps = [_gap(tape, comparison) for comparison in comparisons_in(answer)]
    if experiment.draws:
        tape.refuse("they draw a sample")
    if tape.refusal:
        raise tape.refusal
    return [Problem(_steps_of(gap), tuple(over.values()), claim.slack) for gap in gaps]


def _gap(tape: Tape, comparison: Comparison) -> Formula:
    if comparison.formulas is not None:
        left, right = map(tape.formula, comparison.formulas)
        return left - right
    if not comparison.ordered:
        tape.refuse(IDENTITY)
    # Neither side has a variable in it.
    error = 0.0 if comparison.only_floats else comparison.error
    return tape.formula(comparison.left) + error - comparison.right


def _steps_of(result: Formula) -> tuple[Step, ...]:
    """The variables, and those steps that the result needs, which comes last."""
    steps = result.tape.steps
    kept = needed_for(steps, [*range(len(result.tape.variables)), result.place])
    places = {old: new for new, old in enumerate(kept)}
    return tuple(
        steps[old]._replace(operands=tuple(places[k] for k in steps[old].operands)) for old in kept
    )


def _disagreement(claim: Claim, problems: Sequence[Problem]) -> str:
    """Code can tell a stand-in from a float, by its type, and then do something else."""
    source, over = random.Random(0), claim.over or {}
    for _ in range(_SPOT_CHECKS):
        case = {name: source.uniform(*ends) for name, ends in over.items()}
        with warnings.catch_warnings(action="ignore"):
            in_floats = list(comparisons_in(claim.sides(**case)))
        point = tuple((value, value) for value in case.values())
        agree = len(in_floats) == len(problems)
        for comparison, problem in zip(in_floats, problems, strict=False):
            try:
                with precision():
                    gap = float(Ranges(problem.steps)(point)[-1][1])
            except Undefined:
                continue
            miss = abs(comparison.left - comparison.right - gap)
            allowed = tolerances.ROUNDING_TIE * max(1.0, comparison.size)
            agree &= miss <= allowed or not math.isfinite(miss)
        if not agree:
            return f"the sides give other values on floats than as a formula, at {case}"
    return ""
