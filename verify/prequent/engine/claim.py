"""A statement that a search can try to break."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from numbers import Real
from typing import Any, TypeAlias

from hypothesis import strategies
from hypothesis.strategies import SearchStrategy

from prequent_reference.exact.balls import raised_effort
from prequent_reference.models.validation import InputError, instance, number, one_of, whole

from . import tolerances
from .comparison import Comparison, Verdict, at_most, severity
from .numbers import seed_from
from .reruns import FULL_EFFORT, Reruns
from .rounding import Examiner, is_doubtful
from .sampling import BATCHES, Experiment, keeping_intervals

Case: TypeAlias = dict[str, Any]
Comparisons: TypeAlias = Iterable[Comparison]
_EFFORTS = (1, 2, 4, FULL_EFFORT)


class NotApplicable(Exception):
    """Raise this in a claim's sides to have the whole claim skipped. The message is the reason.

    To pass over one case only, use `hypothesis.assume`.
    """


class Unjudged(NotApplicable):
    """This one case shows nothing. If no case does, the claim is skipped for this reason."""


@dataclass(frozen=True)
class Claim:
    """A statement that `prequent audit` tries to break.

    Args:
        id: Its name in reports.
        sides: `sides(**case)` returns `(left, right)`, for left <= right, or any number of
            comparisons from `at_most` and `close`. Sides may be arrays.
        cases: A Hypothesis strategy for each argument, or one strategy for the whole dict.
        examples: Fixed cases, run beside the search.
        source: Where the statement comes from.
        statement: The statement in words.
        budget: How many cases Hypothesis draws.
        expect: "refuted" lists the statement as false, so that finding no counterexample fails.
        shrink: Whether to look for a smaller counterexample once there is one.
        over: In place of `cases`, a box: `(low, high)` for each real argument, ends included.
            `prequent audit --prove` can then prove the claim.
        slack: The statement is left <= right + slack. A bound that is attained needs some for a
            proof.
        optimiser_budget: How many more cases the optimiser tries, from the worst that were drawn.
            By default 20 times `budget`.

    Example:
        >>> tangent = Claim("exp", lambda x: (1 + x, np.exp(x)), over={"x": (-5, 5)}, slack=1e-9)
    """

    id: str
    sides: Callable[..., Any]
    cases: SearchStrategy[Any] | Mapping[str, SearchStrategy[Any]] | None = None
    examples: Sequence[Case] = ()
    source: str = ""
    statement: str = ""
    budget: int = 200
    expect: str = "holds"
    shrink: bool = True
    _: KW_ONLY
    over: Mapping[str, tuple[float, float]] | None = None
    slack: float = 0.0
    optimiser_budget: int | None = None

    def __post_init__(self) -> None:
        for name in ("id", "source", "statement"):
            instance(name, getattr(self, name), str)
        if not self.id.strip():
            raise InputError("id", "must not be empty")
        if not callable(self.sides):
            raise InputError("sides", f"expected a function, got {self.sides!r}")
        if self.cases is None and self.over is None and not self.examples:
            raise InputError("cases", f"claim {self.id} needs a strategy, a box or some examples")
        given = self.cases.values() if isinstance(self.cases, Mapping) else [self.cases]
        if self.cases is not None and not all(isinstance(s, SearchStrategy) for s in given):
            raise InputError("cases", "expected a Hypothesis strategy, or a dict of them")
        if self.over is not None:
            if self.cases is not None:
                raise InputError("over", f"claim {self.id} has `cases` too; give one of them")
            vars(self)["over"] = _box(self.over)
        vars(self)["slack"] = number("slack", self.slack, low=0)
        whole("budget", self.budget)
        if self.optimiser_budget is not None:
            whole("optimiser_budget", self.optimiser_budget, low=0)
        one_of("expect", self.expect, (Verdict.HOLDS, Verdict.REFUTED))

    @property
    def strategy(self) -> SearchStrategy[Case] | None:
        """For a whole case, or None if there are only examples."""
        cases = self.cases
        if self.over is not None:
            cases = {name: strategies.floats(*ends) for name, ends in self.over.items()}
        if not isinstance(cases, Mapping):
            return cases
        # `fixed_dictionaries` would spend draws on the order of its keys.
        names = list(cases)
        return strategies.tuples(*cases.values()).map(
            lambda row: dict(zip(names, row, strict=True))
        )

    def judge(self, case: Callable[[], Case], size: float = 0.0) -> Comparison:
        """The decisive comparison for a case, at a precision that settles it if any does.

        `case` returns a fresh copy each time. `size` is that of the sides in the cases decided so
        far, beside which the doubt in this one may be negligible.
        """
        errors: list[float] = []
        experiment = Experiment(cache(lambda: seed_from(self.id, case())))
        for effort in _EFFORTS:
            # The last effort is dear, and helps only where the error vanishes with precision.
            if effort == FULL_EFFORT and not errors[-1] < errors[0] * 2.0**-100:
                break
            with raised_effort(effort), experiment.running():
                comparison = decisive(self._examined(case, experiment), size)
            if experiment.draws:
                return self._sampled(case, size, experiment.seed)
            errors.append(comparison.error)
            if comparison.verdict != Verdict.UNDECIDED:
                break
        return comparison

    def _compare(self, arguments: Case) -> Iterator[Comparison]:
        return (c.allowing(self.slack) for c in comparisons_in(self.sides(**arguments)))

    def _examined(self, case: Callable[[], Case], experiment: Experiment) -> Iterator[Comparison]:
        examiner = Examiner(Reruns(self._compare, case), exact_inputs=self.over is not None)
        place = 0
        try:
            for found in self._compare(case()):
                doubtful = is_doubtful(found) and (found.only_floats or not experiment.draws)
                yield examiner.examine(place, found) if doubtful else found
                place += 1
        except (OverflowError, ZeroDivisionError):
            # Python's floats raise at x**2 for a huge x, and at 1 / x**2 for a tiny one.
            if experiment.draws or not (rest := examiner.from_place(place)):
                raise
            yield from rest

    def _sampled(
        self, case: Callable[[], Case], size: float, seed: Callable[[], int]
    ) -> Comparison:
        """Draw more while the case looks like a violation that its interval does not yet show."""

        def judged(experiment: Experiment, likely: bool) -> list[Comparison]:
            with raised_effort(1), experiment.running(likely), keeping_intervals():
                return list(self._examined(case, experiment))

        for experiment in (Experiment(seed, batches) for batches in BATCHES):
            found = judged(experiment, likely=False)
            suspect = decisive(found).verdict == Verdict.UNDECIDED and (
                decisive(judged(experiment, likely=True)).verdict == Verdict.VIOLATED
            )
            worst = decisive((_within_noise(c, suspect) for c in found), size)
            if worst.verdict != Verdict.UNDECIDED or worst.needs_size:
                break
        return replace(worst, note=f"{worst.note}, from {experiment.draws:,} draws", sampled=True)


def _within_noise(comparison: Comparison, suspect: bool) -> Comparison:
    """An overlap of sampled sides as a tie, where nothing speaks against the statement."""
    if comparison.verdict != Verdict.UNDECIDED:
        return comparison
    if suspect or not (comparison.ordered and comparison.needs_size):
        return replace(comparison, needs_size=0.0)
    needed = comparison.error / tolerances.SAMPLED_TIE
    return replace(comparison, needs_size=needed, tie=needed <= comparison.size)


def _box(over: Any) -> dict[str, tuple[float, float]]:
    if not (isinstance(over, Mapping) and over and all(isinstance(name, str) for name in over)):
        raise InputError("over", f"expected a dict of (low, high) by name, got {over!r}")
    box = {}
    for name, given in over.items():
        ends = list(given) if isinstance(given, Iterable) else []
        if len(ends) != 2 or not all(isinstance(end, Real) for end in ends):
            raise InputError("over", f"{name} needs (low, high), got {given!r}")
        low, high = (float(end) + 0.0 for end in ends)
        if not (low <= high and math.isfinite(high - low)):
            raise InputError("over", f"{name} needs finite ends with low <= high, got {given!r}")
        box[name] = low, high
    return box


def claim(id: str, source: str = "", **options: Any) -> Callable[[Callable[..., Any]], Claim]:
    """A decorator that makes a `Claim` of the function that gives its sides.

    The first paragraph of the function's docstring is the statement.

    Args:
        id: The claim's name in reports.
        source: Where the statement comes from.
        options: The other arguments of `Claim`, such as `cases`.
    """

    def make(sides: Callable[..., Any]) -> Claim:
        statement = " ".join((sides.__doc__ or "").split("\n\n")[0].split())
        return Claim(id=id, source=source, statement=statement, sides=sides, **options)

    return make


def comparisons_in(answer: Any) -> Iterator[Comparison]:
    """Whatever a claim's sides return, as comparisons."""
    pair = isinstance(answer, tuple | list) and len(answer) == 2
    if pair and all(isinstance(side, tuple) and len(side) == 2 for side in answer):
        raise TypeError("two pairs are ambiguous: return pq.at_most for each, or two arrays")
    if pair and not isinstance(answer[0], Comparison):
        answer = at_most(*answer)
    for item in answer if isinstance(answer, Iterable) else [answer]:
        if not isinstance(item, Comparison):
            raise TypeError(f"sides must return (left, right) or comparisons, got {item!r}")
        yield from item.entries or [item]


def decisive(comparisons: Comparisons, size: float = 0.0) -> Comparison:
    """The first violation, else the worst undecided comparison, else the closest.

    Its `size` is the largest among those that hold.
    """
    seen = []
    for comparison in comparisons:
        if comparison.verdict == Verdict.VIOLATED:
            return comparison
        seen.append(comparison)
    if not seen:
        raise ValueError("sides returned no comparison")
    own = max((c.size for c in seen if c.verdict == Verdict.HOLDS), default=0.0)
    worst = max((c.beside(max(size, own)) for c in seen), key=severity)
    return replace(worst, size=own, compared=frozenset().union(*(c.compared for c in seen)))
