"""The cases that were tried for one claim, and the result that they add up to."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis.errors import UnsatisfiedAssumption

from prequent_reference.models.validation import InputError

from .. import journal
from ..claim import Case, Claim, NotApplicable, Unjudged
from ..codec import decode, encode, loaded_classes
from ..comparison import Comparison, Verdict, severity
from ..errors import ModelFault, describe_error
from ..result import BAD_INPUT, FORMAT, HARNESS_FAULT, Result

_TOO_SMALL = (
    "No case has sides large enough to stand clear of this error. Draw larger cases, rescale the "
    "sides, write them with pq.Enclosure, or give pq.close a scale."
)
_TOO_FEW = "The sample is too small to settle this case. Ask for more `draws`."
_SEEDED = (
    "if `{}` seeds a simulation, the search has picked an unlucky one. Write an average with "
    "pq.expectation or pq.probability, which allow for their noise."
)


class Trial:
    """Cases are keyed by their JSON. `broken` is the key of the violation to report."""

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

    def violates(self, case: Case) -> bool:
        """For a case that is only a candidate, such as a smaller one, and need not be judged."""
        try:
            return self.judge(case).verdict == Verdict.VIOLATED
        except (KeyboardInterrupt, journal.Stopped):
            raise
        except BaseException:
            return False

    @property
    def is_sampled(self) -> bool:
        return any(comparison.sampled for comparison in self.seen.values())

    def reconsider(self, claim: Claim) -> bool:
        """Judge the current case by another claim, and say whether it is a violation."""
        key = str(self.current)
        self.seen[key] = claim.judge(lambda: decode(json.loads(key), self.classes), self.size)
        self.broken = key if self.seen[key].verdict == Verdict.VIOLATED else None
        return self.broken is not None

    def drawing(self) -> Any:
        if not self.is_users:
            return nullcontext()
        journal.current().begin_case(self._about(None))
        return journal.calling("the strategy")

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Turn an exception into a result, so that the other claims still run."""
        try:
            # An overflow in a user's sides is examined, and need not be announced a thousand times.
            with np.errstate(all="ignore") if self.is_users else nullcontext():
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
        figures, hints = worst.figures, worst.hints
        if verdict == Verdict.UNDECIDED and (worst.sampled or 0 < worst.needs_size <= 1):
            detail += f"\n{_TOO_FEW if worst.sampled else _TOO_SMALL}"
        if verdict == Verdict.VIOLATED and self.is_users and not worst.sampled:
            hints += tuple(_SEEDED.format(name) for name in json.loads(key) if "seed" in name)
            detail = replace(worst, hints=hints).account
        if verdict == Verdict.HOLDS and worst.ordered:
            figures = figures | {
                "best_constant": _best_constant(list(settled.values()), self.claim.slack)
            }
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
            hints=hints,
            figures=figures,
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


def _best_constant(comparisons: list[Comparison], slack: float) -> float | None:
    """The largest c for which some case has surely reached left >= c * right > 0."""
    bare = (replace(c, right=c.right - slack) for c in comparisons if c.ordered)
    ratios = [c.ratio for c in bare if min(c.left, c.right) > c.error]
    return max(ratios, default=None)
