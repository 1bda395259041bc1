"""What a run found."""

import shlex
import textwrap
from dataclasses import dataclass, field
from typing import Any

from .codec import decode
from .comparison import Verdict

FORMAT = 1
PASSED, VIOLATION, BAD_INPUT, NO_ANSWER, HARNESS_FAULT = range(5)
_SHOWN = 400


@dataclass(frozen=True, kw_only=True)
class Result:
    """The answer for one claim or check.

    Attributes:
        id, source, statement: What was judged, and where it comes from.
        verdict, detail: The answer, and its numbers in words.
        cases, seconds: How many distinct cases were tried, and the time taken.
        ratio: The largest left side over right side, or error over tolerance.
        case, saved: The worst case as `prequent replay` reads it, and the file it was saved to.
        rounds: How many rounds of that case it takes to see the failure, if that is known.
        hints: Known mistakes that reproduce the learner's numbers.
        trouble: The exit code owed to a failure to run, or 0.
        compared: The learner's quantities that were held against a reference.
        crash, fatal: The error if the user's code failed, and whether in its very first round.
        figures: Whatever else was measured, such as a rate's `measured` and `predicted`.
    """

    id: str
    verdict: Verdict
    source: str = ""
    statement: str = ""
    cases: int = 0
    ratio: float | None = None
    case: dict[str, Any] | None = None
    detail: str = ""
    seconds: float = field(default=0.0, compare=False)
    saved: str | None = None
    trouble: int = PASSED
    compared: tuple[str, ...] = ()
    rounds: int | None = None
    hints: tuple[str, ...] = ()
    crash: str = ""
    fatal: bool = False
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def measured(self) -> float | None:
        return self.figures.get("measured")

    @property
    def predicted(self) -> float | None:
        return self.figures.get("predicted")

    @property
    def control(self) -> bool:
        return bool(self.figures.get("control"))

    def arguments(self) -> list[str]:
        """The case, one short line an argument."""
        if self.case is None:
            return []
        lines = (f"{name} = {value!r}" for name, value in decode(self.case["arguments"]).items())
        return [textwrap.shorten(line, _SHOWN, placeholder=" ...") for line in lines]

    def __str__(self) -> str:
        lines = [self.statement, *self.arguments(), *self.detail.splitlines()]
        if self.saved:
            lines.append(f"replay: prequent replay {shlex.quote(self.saved)}")
        heading = f"{self.verdict.upper()}  {self.id}   {self.source}".rstrip()
        return "\n".join([heading, *(f"  {line}" for line in lines if line)])

    def as_json(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "figures"}
        return own | self.figures


@dataclass(frozen=True)
class Report:
    """What a command found. It is true only if `ok`, and `report[id]` is one of its results.

    Attributes:
        command: The command's name.
        results: One for each claim or check.
        settings: What was asked for.
        complete: False if the run was interrupted.
        scope: Sentences that say what was compared with a reference, and what was not.
    """

    command: str
    results: list[Result]
    settings: dict[str, Any] = field(default_factory=dict)
    complete: bool = True
    scope: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        verdicts = {result.verdict for result in self.results}
        if trouble := max((result.trouble for result in self.results), default=PASSED):
            return trouble
        if Verdict.VIOLATED in verdicts:
            return VIOLATION
        if Verdict.UNDECIDED in verdicts or verdicts <= {Verdict.SKIPPED} or not self.complete:
            return NO_ANSWER
        return PASSED

    @property
    def ok(self) -> bool:
        return self.exit_code == PASSED

    @property
    def failures(self) -> list[Result]:
        return [r for r in self.results if r.verdict in (Verdict.VIOLATED, Verdict.UNDECIDED)]

    def __bool__(self) -> bool:
        # Otherwise `assert pq.audit()` would pass whatever was found.
        return self.ok

    def __getitem__(self, id: str) -> Result:
        return {result.id: result for result in self.results}[id]

    def summary(self) -> str:
        verdicts = [result.verdict for result in self.results]
        counts = [f"{verdicts.count(v)} {v}" for v in Verdict if v in verdicts]
        return (", ".join(counts) or "nothing ran") + ("" if self.complete else " (INCOMPLETE)")

    def __str__(self) -> str:
        return "\n\n".join(
            [*self.accounts(self.failures), "\n".join([*self.scope, self.summary()])]
        )

    @staticmethod
    def accounts(failures: list[Result]) -> list[str]:
        """Each failure in words. An error that several checks met is told once."""
        groups: dict[str | int, list[Result]] = {}
        for place, result in enumerate(failures):
            groups.setdefault(result.crash or place, []).append(result)
        return [
            f"{first}\n  the same error: {', '.join(r.id for r in rest)}" if rest else str(first)
            for first, *rest in groups.values()
        ]
