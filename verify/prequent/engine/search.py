"""Search a claim's cases with Hypothesis: generate, climb towards the bound, shrink."""

import json
import random
import tempfile
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from unittest import mock

import hypothesis
from hypothesis import configuration, strategies
from hypothesis.errors import NoSuchExample, Unsatisfiable, UnsatisfiedAssumption
from hypothesis.internal import constants_ast
from hypothesis.internal.conjecture import providers

from prequent_reference.exact.balls import precision

from .claim import Case, Claim, NotApplicable, severity
from .codec import decode, encode
from .comparison import Comparison, Verdict
from .result import BAD_INPUT, FORMAT, HARNESS_FAULT, Result

DEEP, OVERRUN = 10, 5
# Shrinking stops after this many tries, or a few times the budget if that is less: a count,
# not a time, so that the result is the same on every machine.
_SHRINKS, _SHRINKS_PER_BUDGET = 1500, 15


def search(claim: Claim, origin: dict[str, Any], seed: int = 0, deep: bool = False) -> Result:
    """`origin` tells a replay where to find the claim."""
    trial = _Trial(claim, origin)
    with trial.watching():
        for example in claim.examples:
            trial.judge(example)
        if claim.cases is not None and not (claim.expect == Verdict.REFUTED and trial.broken):
            trial.explore(seed, claim.budget * (DEEP if deep else 1))
    return trial.result()


def rerun(claim: Claim, origin: dict[str, Any], case: Case) -> Result:
    """Judge one case, with no search."""
    trial = _Trial(claim, origin)
    with trial.watching():
        trial.judge(case)
    return trial.result()


def sample(strategy: strategies.SearchStrategy[Case], count: int, seed: int) -> list[Case]:
    """Up to `count` distinct cases; the simplest, which is always drawn first, is left out."""
    drawn: list[Case] = []

    def keep(**case: Any) -> Comparison:
        drawn.append(case)
        return Comparison(0.0, 1.0)

    _Trial(Claim(id="sample", cases=strategy, sides=keep), {}).explore(seed, 2 * count)
    return (drawn[1:] or drawn)[:count]


class _Enough(BaseException):
    """Ends a search. Hypothesis would take an ordinary exception for a failure, and shrink it."""


class _Trial:
    """The cases tried for one claim, keyed by their JSON."""

    def __init__(self, claim: Claim, origin: dict[str, Any]) -> None:
        self.claim, self.origin = claim, origin
        self.seen: dict[str, Comparison] = {}
        self.broken: str | None = None
        self.current: str | None = None
        self.stopped: Result | None = None

    def judge(self, case: Case) -> Comparison:
        self.current = None
        if not isinstance(case, dict):
            raise TypeError(f"a case must be a dict of arguments, got {case!r}")
        key = self.current = json.dumps(encode(case))
        if key not in self.seen:
            # The claim sees only what a replay will see.
            self.seen[key] = self.claim.judge(lambda: decode(json.loads(key)))
        if self.broken is None and self.seen[key].verdict == Verdict.VIOLATED:
            self.broken = key
        return self.seen[key]

    def explore(self, seed: int, budget: int) -> None:
        cases = self.claim.cases
        strategy = (
            strategies.fixed_dictionaries(dict(cases)) if isinstance(cases, Mapping) else cases
        )
        assert strategy is not None
        calls, smallest = 0, None
        shrinks = (
            min(_SHRINKS, _SHRINKS_PER_BUDGET * max(20, self.claim.budget))
            if self.claim.shrink
            else 0
        )

        @strategies.composite
        def counted(draw: strategies.DrawFn) -> Any:
            # Hypothesis climbs past `max_examples`, and most of those draws never become cases.
            nonlocal calls
            calls += 1
            try:
                return draw(strategy)
            finally:  # Stopping in mid-draw would look like a flaky strategy.
                if calls > (OVERRUN * max(budget, 20) if smallest is None else shrinks):
                    raise _Enough

        def breaks(case: Case) -> bool:
            nonlocal calls, smallest
            try:
                comparison = self.judge(case)
            except UnsatisfiedAssumption:
                raise
            except Exception as error:
                if smallest is None:
                    raise _Enough from error
                return False  # A case that cannot be judged is just not a smaller violation.
            hypothesis.target(float(f"{comparison.ratio:.6g}"))  # Rounding noise is no progress.
            if comparison.verdict == Verdict.VIOLATED:
                calls, smallest = 0 if smallest is None else calls, self.current
            return comparison.verdict == Verdict.VIOLATED

        settings = hypothesis.settings(
            max_examples=budget,
            database=None,
            deadline=None,
            derandomize=False,
            verbosity=hypothesis.Verbosity.quiet,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.target, hypothesis.Phase.shrink],
        )
        source = random.Random(f"{seed} {self.claim.id}")
        try:
            with _reproducible(), suppress(NoSuchExample, Unsatisfiable):
                hypothesis.find(counted(), breaks, settings=settings, random=source)
        except _Enough as stop:
            if stop.__cause__:
                raise stop.__cause__ from None
        self.broken = smallest or self.broken

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Turn an exception into a result, so that the other claims still run."""
        try:
            yield
        except NotApplicable as reason:
            self.stopped = replace(self._about(None), verdict=Verdict.SKIPPED, detail=str(reason))
        except Exception as error:
            self.stopped = replace(
                self._about(self.current),
                detail="the claim raised " + describe_error(error, frames=3),
                trouble=BAD_INPUT if self.origin.get("kind") == "file" else HARNESS_FAULT,
            )

    def result(self) -> Result:
        if self.stopped and self.broken is None:
            return self.stopped
        if not self.seen:
            return replace(self._about(None), detail="the strategy produced no usable case")
        key = self.broken or max(self.seen, key=lambda k: severity(self.seen[k]))
        verdict, detail = self.seen[key].verdict, self.seen[key].note
        listed_as_false = self.claim.expect == Verdict.REFUTED
        if listed_as_false and verdict == Verdict.VIOLATED:
            verdict = Verdict.REFUTED
        elif listed_as_false and verdict == Verdict.HOLDS:
            verdict, detail = (
                Verdict.VIOLATED,
                f"listed as false, but not refuted; at best {detail}",
            )
        ratio = max(0.0, *(comparison.ratio for comparison in self.seen.values()))
        return replace(self._about(key), verdict=verdict, detail=detail, ratio=ratio)

    def _about(self, key: str | None) -> Result:
        claim = self.claim
        case = {"format": FORMAT, "id": claim.id, "origin": self.origin}
        return Result(
            id=claim.id,
            verdict=Verdict.UNDECIDED,
            source=claim.source,
            statement=claim.statement,
            cases=len(self.seen),
            case=None if key is None else case | {"arguments": json.loads(key)},
        )


def describe_error(error: BaseException, frames: int = 1) -> str:
    """The exception, and the last places that it passed through."""
    places = traceback.extract_tb(error.__traceback__)[-frames:]
    trail = [f"  at {place.filename}:{place.lineno}, in {place.name}" for place in places]
    return "\n".join([f"{type(error).__name__}: {error}", *trail])


@contextmanager
def _reproducible() -> Iterator[None]:
    """Make the seed alone fix the cases, and leave no `.hypothesis` folder behind.

    Hypothesis mixes in literals from every local module that happens to be imported, and has no
    setting against it, so the cases would differ from one worker to the next. The state changed
    here is global; the lock that guards Arb's precision guards it too.
    """
    with (
        precision(),
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(providers, "_get_local_constants", constants_ast.Constants, create=True),
        mock.patch.object(providers, "CONSTANTS_CACHE", {}, create=True),
    ):
        previous = getattr(configuration, "__hypothesis_home_directory", None)
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(previous)
