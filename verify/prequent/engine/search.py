"""Search a claim's cases with Hypothesis: generate, climb towards the bound, shrink."""

import json
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

import hypothesis
from hypothesis import strategies
from hypothesis.errors import NoSuchExample, Unsatisfiable, UnsatisfiedAssumption

from prequent_reference.models.validation import InputError

from . import journal
from .claim import Case, Claim, NotApplicable, Unjudged, severity
from .codec import Classes, decode, encode, loaded_classes
from .comparison import Comparison, Verdict
from .errors import ModelFault, describe_error
from .hypothesis_state import isolated, settings_for
from .result import BAD_INPUT, FORMAT, HARNESS_FAULT, Result

DEEP, OVERRUN = 10, 5
# Shrinking stops after this many tries, or a few times the budget if that is less: a count,
# not a time, so that the result is the same on every machine.
_SHRINKS, _SHRINKS_PER_BUDGET = 1500, 15
# Hypothesis may look among the cases that it has already run this often for each that it may draw.
_LOOKUPS_PER_DRAW = 20
_TOO_SMALL = (
    "No case has sides large enough to stand clear of this error. Draw larger cases, rescale the "
    "sides, write them with pq.Enclosure, or give pq.close a scale."
)


def search(claim: Claim, origin: dict[str, Any], seed: int = 0, deep: bool = False) -> Result:
    """`origin` tells a replay where to find the claim."""
    trial = _Trial(claim, origin)
    with trial.watching():
        for example in claim.examples:
            with suppress(UnsatisfiedAssumption):
                trial.judge(example)
        if claim.cases is not None and not (claim.expect == Verdict.REFUTED and trial.broken):
            trial.explore(seed, claim.budget * (DEEP if deep else 1))
    return trial.result()


def rerun(
    claim: Claim,
    origin: dict[str, Any],
    case: Case,
    from_file: bool = False,
    classes: Classes | None = None,
) -> Result:
    """Judge one case, with no search. A case `from_file` may be one that the claim cannot take.

    `classes` are the ones to build its stored models with, if the choice matters.
    """
    trial = _Trial(claim, origin, from_file=from_file)
    trial.classes |= classes or {}
    with trial.watching(), suppress(UnsatisfiedAssumption):
        trial.judge(case)
    return trial.result()


def screen(
    claim: Claim, origin: dict[str, Any], cases: Iterable[Case], confirming: Claim
) -> Result:
    """Judge ready-made cases quickly, until the slower `confirming` claim agrees that one fails."""
    trial = _Trial(claim, origin)
    with trial.watching():
        for case in cases:
            with suppress(UnsatisfiedAssumption):
                if trial.judge(case).verdict != Verdict.HOLDS and trial.reconsider(confirming):
                    break
    return trial.result()


def sample(strategy: strategies.SearchStrategy[Case], count: int, seed: int) -> list[Case]:
    """Up to `count` distinct cases; the simplest, which is always drawn first, is left out."""
    drawn: list[Case] = []

    def keep(**case: Any) -> Comparison:
        drawn.append(case)
        return Comparison(0.0, 1.0)

    with journal.keeping(journal.Journal()):  # These are not the cases of the work in hand.
        _Trial(Claim(id="sample", cases=strategy, sides=keep), {}).explore(seed, 2 * count)
    return (drawn[1:] or drawn)[:count]


class _Enough(BaseException):
    """Ends a search. Hypothesis would take an ordinary exception for a failure, and shrink it."""


class _Trial:
    """The cases tried for one claim, keyed by their JSON."""

    def __init__(self, claim: Claim, origin: dict[str, Any], from_file: bool = False) -> None:
        self.claim, self.origin = claim, origin
        self.is_users = origin.get("kind") == "file"
        self.trouble = BAD_INPUT if self.is_users or from_file else HARNESS_FAULT
        self.seen: dict[str, Comparison] = {}
        self.classes = loaded_classes()
        self.size = 0.0  # Of the largest sides that were decided.
        self.broken: str | None = None
        self.current: str | None = None
        self.stopped: Result | None = None
        self.unjudged = ""

    def judge(self, case: Case) -> Comparison:
        self.current = None
        if not isinstance(case, dict):
            raise TypeError(f"a case must be a dict of arguments, got {case!r}")
        key = self.current = json.dumps(encode(case, self.classes))
        if key not in self.seen:
            journal.current().begin_case(replace(self._about(key), cases=len(self.seen) + 1))
            # The claim sees only what a replay will see.
            try:
                comparison = self.seen[key] = self.claim.judge(
                    lambda: decode(json.loads(key), self.classes), self.size
                )
            except Unjudged as reason:
                self.unjudged = str(reason)
                raise UnsatisfiedAssumption from None
            if comparison.verdict != Verdict.VIOLATED:
                self.size = max(self.size, comparison.size)
        if self.broken is None and self.seen[key].verdict == Verdict.VIOLATED:
            self.broken = key
        return self.seen[key]

    def reconsider(self, claim: Claim) -> bool:
        """Judge the current case by another claim, and say whether it is a violation."""
        key = str(self.current)
        self.seen[key] = claim.judge(lambda: decode(json.loads(key), self.classes), self.size)
        self.broken = key if self.seen[key].verdict == Verdict.VIOLATED else None
        return self.broken is not None

    def explore(self, seed: int, most_cases: int) -> None:
        cases = self.claim.cases
        strategy = (
            strategies.fixed_dictionaries(dict(cases)) if isinstance(cases, Mapping) else cases
        )
        assert strategy is not None
        # Hypothesis climbs past `max_examples`, and most of those draws never become cases.
        most_draws = OVERRUN * max(most_cases, 20)
        shrinks = min(_SHRINKS, _SHRINKS_PER_BUDGET * max(20, self.claim.budget))
        draws = lookups = 0
        smallest = None

        def look_up() -> None:
            nonlocal lookups
            lookups += 1
            if lookups > _LOOKUPS_PER_DRAW * most_draws:
                raise _Enough

        @strategies.composite
        def counted(draw: strategies.DrawFn) -> Any:
            nonlocal draws
            draws += 1
            try:
                with self._drawing():
                    case = draw(strategy)
            except UnsatisfiedAssumption:
                raise
            except (Exception, SystemExit) as error:
                self.current = None
                raise _Enough from error
            finally:  # Stopping in mid-draw would look like a flaky strategy.
                if draws > most_draws:
                    raise _Enough
            return case

        def breaks(case: Case) -> bool:
            nonlocal draws, lookups, most_draws, smallest
            try:
                comparison = self.judge(case)
            except (UnsatisfiedAssumption, KeyboardInterrupt, journal.Stopped):
                raise
            except BaseException as error:
                if smallest is None:
                    raise _Enough from error
                return False  # A case that cannot be judged is just not a smaller violation.
            hypothesis.target(float(f"{comparison.ratio:.6g}"))  # Rounding noise is no progress.
            if comparison.verdict != Verdict.VIOLATED:
                return False
            if smallest is None:
                draws, lookups, most_draws = 0, 0, shrinks if self.claim.shrink else 0
            smallest = self.current
            return True

        source = random.Random(f"{seed} {self.claim.id}")
        try:
            with isolated(look_up), suppress(NoSuchExample, Unsatisfiable):
                hypothesis.find(counted(), breaks, settings=settings_for(most_cases), random=source)
        except _Enough as stop:
            if stop.__cause__:
                raise stop.__cause__ from None
        finally:
            self.broken = smallest or self.broken

    def _drawing(self) -> Any:
        if not self.is_users:
            return nullcontext()
        journal.current().begin_case(self._about(None))
        return journal.calling("the strategy")

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Turn an exception into a result, so that the other claims still run."""
        try:
            yield
        except NotApplicable as reason:
            self.stopped = replace(self._about(None), verdict=Verdict.SKIPPED, detail=str(reason))
        except (KeyboardInterrupt, journal.Stopped):
            raise
        except ModelFault as fault:
            about = self._about(self.current)
            self.stopped = replace(
                about, detail=str(fault), trouble=BAD_INPUT, crash=fault.argument
            )
        except BaseException as error:
            refused = isinstance(error, InputError) and self.origin.get("kind") != "paper"
            self.stopped = replace(
                self._about(self.current),
                detail="the claim raised " + describe_error(error),
                trouble=BAD_INPUT if refused else self.trouble,
            )

    def result(self) -> Result:
        if self.stopped and self.broken is None:
            return self.stopped
        if not self.seen and self.unjudged:
            return replace(self._about(None), verdict=Verdict.SKIPPED, detail=self.unjudged)
        if not self.seen:
            return replace(self._about(None), detail="the strategy produced no usable case")
        settled = {key: comparison.beside(self.size) for key, comparison in self.seen.items()}
        key = self.broken or max(settled, key=lambda k: severity(settled[k]))
        worst = settled[key]
        verdict, detail = worst.verdict, worst.account
        if verdict == Verdict.UNDECIDED and 0 < worst.needs_size <= 1:
            detail += f"\n{_TOO_SMALL}"
        if self.claim.expect == Verdict.REFUTED and verdict == Verdict.VIOLATED:
            verdict = Verdict.REFUTED
        elif self.claim.expect == Verdict.REFUTED and verdict == Verdict.HOLDS:
            verdict = Verdict.VIOLATED
            detail = f"listed as false, but not refuted; at best {detail}"
        first = next(iter(self.seen.values()))
        return replace(
            self._about(key),
            verdict=verdict,
            detail=detail,
            ratio=max(0.0, *(comparison.ratio for comparison in settled.values())),
            compared=tuple(sorted({name for c in settled.values() for name in c.compared})),
            hints=worst.hints,
            figures=worst.figures,
            rounds=worst.rounds,
            crash=worst.crash,
            fatal=bool(first.crash) and first.rounds == 1,
        )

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
