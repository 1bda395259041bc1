"""A statement that a search can try to break."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from hypothesis.strategies import SearchStrategy

from prequent_reference.exact.balls import raised_effort
from prequent_reference.models.validation import InputError, instance, one_of, whole

from .comparison import Comparison, Verdict, at_most

Case: TypeAlias = dict[str, Any]
Comparisons: TypeAlias = Iterable[Comparison]
_EFFORTS = (1, 2, 4)


class NotApplicable(Exception):
    """Raised by a claim's sides to have it skipped. The message is the reason."""


@dataclass(frozen=True, kw_only=True)
class Claim:
    """`sides(**case)` returns `(left, right)`, for left <= right, or any number of comparisons.

    `cases` maps each argument to a Hypothesis strategy, or is one strategy for the whole dict.
    `examples` are fixed cases, run beside the search. `budget` is how many cases to search.
    `expect="refuted"` lists the statement as false, so that finding no counterexample fails.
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

    def judge(self, case: Callable[[], Case]) -> Comparison:
        """The telling comparison for a fresh copy of a case, at a precision that decides it."""
        for effort in _EFFORTS:
            with raised_effort(effort):
                comparison = telling(self.sides(**case()))
            if comparison.verdict != Verdict.UNDECIDED:
                break
        return comparison


def claim(id: str, source: str, **options: Any) -> Callable[[Callable[..., Any]], Claim]:
    """Make a claim of a function. The first paragraph of its docstring is the statement."""

    def make(sides: Callable[..., Any]) -> Claim:
        statement = " ".join((sides.__doc__ or "").split("\n\n")[0].split())
        return Claim(id=id, source=source, statement=statement, sides=sides, **options)

    return make


def telling(answer: Any) -> Comparison:
    """The first violation, else the first undecided comparison, else the closest."""
    if isinstance(answer, Comparison):
        return answer
    if not isinstance(answer, Iterable):
        raise TypeError(f"sides must return (left, right) or comparisons, got {answer!r}")
    if (
        isinstance(answer, tuple | list)
        and len(answer) == 2
        and not isinstance(answer[0], Comparison)
    ):
        return at_most(*answer)
    seen = []
    for comparison in answer:
        if not isinstance(comparison, Comparison):
            raise TypeError(f"sides must return (left, right) or comparisons, got {comparison!r}")
        if comparison.verdict == Verdict.VIOLATED:
            return comparison
        seen.append(comparison)
    if not seen:
        raise ValueError("sides returned no comparison")
    return max(seen, key=severity)


def severity(comparison: Comparison) -> tuple[bool, float]:
    return comparison.verdict == Verdict.UNDECIDED, comparison.ratio
