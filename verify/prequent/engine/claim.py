"""A statement that a search can try to break."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from hypothesis.strategies import SearchStrategy

from prequent_reference.exact.balls import raised_effort
from prequent_reference.models.validation import InputError, instance, one_of, whole

from .comparison import Comparison, Verdict, at_most
from .rounding import FULL_EFFORT, Reruns, is_doubtful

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
            comparisons from `at_most` and `close`.
        cases: A Hypothesis strategy for each argument, or one strategy for the whole dict.
        examples: Fixed cases, run beside the search.
        source: Where the statement comes from.
        statement: The statement in words.
        budget: How many cases to search.
        expect: "refuted" lists the statement as false, so that finding no counterexample fails.
        shrink: Whether to look for a smaller counterexample once there is one.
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

    def __post_init__(self) -> None:
        for name in ("id", "source", "statement"):
            instance(name, getattr(self, name), str)
        if not self.id.strip():
            raise InputError("id", "must not be empty")
        if not callable(self.sides):
            raise InputError("sides", f"expected a function, got {self.sides!r}")
        if self.cases is None and not self.examples:
            raise InputError("cases", f"claim {self.id} needs a strategy or some examples")
        strategies = self.cases.values() if isinstance(self.cases, Mapping) else [self.cases]
        if self.cases is not None and not all(isinstance(s, SearchStrategy) for s in strategies):
            raise InputError("cases", "expected a Hypothesis strategy, or a dict of them")
        whole("budget", self.budget)
        one_of("expect", self.expect, (Verdict.HOLDS, Verdict.REFUTED))

    def judge(self, case: Callable[[], Case], size: float = 0.0) -> Comparison:
        """The decisive comparison for a case, at a precision that settles it if any does.

        `case` returns a fresh copy each time. `size` is that of the sides in the cases decided so
        far, beside which the doubt in this one may be negligible.
        """
        errors: list[float] = []
        for effort in _EFFORTS:
            # The last effort is dear, and helps only where the error vanishes with precision.
            if effort == FULL_EFFORT and not errors[-1] < errors[0] * 2.0**-100:
                break
            with raised_effort(effort):
                comparison = decisive(self._examined(case), size)
            errors.append(comparison.error)
            if comparison.verdict != Verdict.UNDECIDED:
                break
        return comparison

    def _examined(self, case: Callable[[], Case]) -> Iterator[Comparison]:
        def compare(arguments: Case) -> Iterator[Comparison]:
            return comparisons_in(self.sides(**arguments))

        reruns = Reruns(compare, case)
        for place, comparison in enumerate(compare(case())):
            yield reruns.examine(place, comparison) if is_doubtful(comparison) else comparison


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
    if pair and not isinstance(answer[0], Comparison):
        answer = at_most(*answer)
    for item in answer if isinstance(answer, Iterable) else [answer]:
        if not isinstance(item, Comparison):
            raise TypeError(f"sides must return (left, right) or comparisons, got {item!r}")
        yield item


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


def severity(comparison: Comparison) -> tuple[bool, float, bool, float]:
    """Orders comparisons that are not violations, from the safest to the most doubtful."""
    undecided = comparison.verdict == Verdict.UNDECIDED
    doubt = (comparison.needs_size or math.inf) if undecided else 0.0
    return undecided, doubt, not comparison.tie, comparison.ratio
