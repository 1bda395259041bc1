"""What a check is, and how it becomes a claim."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from hypothesis.strategies import SearchStrategy

from prequent_reference.models import Model

from ...engine import Claim, Comparison
from ...engine.claim import Case, NotApplicable, comparisons_in, decisive
from ...engine.comparison import finding
from ..driver import Driver, Fault, Track
from ..hints import explained
from ..subject import Subject
from ..yardstick import Yardstick


@dataclass(frozen=True, eq=False)
class Trial:
    """One subject on one stream."""

    subject: Subject
    yardstick: Yardstick

    @property
    def model(self) -> Model:
        return self.yardstick.model

    @property
    def xs(self) -> Any:
        return self.yardstick.xs

    @property
    def ys(self) -> Any:
        return self.yardstick.ys

    def shortened(self, rounds: int, quick: bool) -> "Trial":
        part = replace(self.yardstick, xs=self.xs[:rounds], ys=self.ys[:rounds], quick=quick)
        return Trial(self.subject, part)

    def extended(self) -> "Trial":
        """With the first observation again at the end, which shows what the stream left behind."""
        rows = [*range(len(self.ys)), 0]
        return Trial(self.subject, replace(self.yardstick, xs=self.xs[rows], ys=self.ys[rows]))

    def fresh(self) -> Driver:
        return Driver(self.subject.make.resolve(), self.model)

    def play(self) -> Track:
        return self.fresh().play(self.xs, self.ys)

    def explain(self, comparison: Comparison, track: Track) -> Comparison:
        wanted = self.subject.explain and self.subject.target.is_exact
        return explained(comparison, self.yardstick, track) if wanted else comparison


@dataclass(frozen=True)
class Check:
    """`obstacle` gives the reason why it does not apply to a subject, if there is one.

    `own_rounds` is how much of the user's stream it plays; None is all of it.
    """

    name: str
    statement: str
    run: Callable[[Trial], Comparison | Iterable[Comparison]]
    cases: Callable[[Subject], SearchStrategy[Case]]
    budget: int
    obstacle: Callable[[Subject], str]
    own_rounds: int | None
    quick: bool
    shrink: bool

    def claim(self, subject: Subject) -> Claim:
        def sides(model: Model, xs: Any, ys: Any) -> Comparison:
            if reason := self.obstacle(subject):
                raise NotApplicable(reason)
            trial = Trial(
                subject, Yardstick(model, *model.rows(xs, ys), subject.target, self.quick)
            )
            try:
                # What a learner warns of is its own business; its numbers are ours.
                with warnings.catch_warnings(action="ignore"):
                    return decisive(comparisons_in(self.run(trial)))
            except Fault as fault:
                return finding(str(fault), fault.rounds, fault.crash)

        own = []
        if subject.stream and self.own_rounds != 0:
            own = [subject.stream | {k: subject.stream[k][: self.own_rounds] for k in ("xs", "ys")}]
        return Claim(
            id=self.name,
            source=subject.kind.name,
            statement=self.statement,
            sides=sides,
            cases=self.cases(subject),
            examples=own,
            budget=self.budget,
            shrink=self.shrink,
        )


def check(
    cases: Callable[[Subject], SearchStrategy[Case]] = Subject.short_streams,
    budget: int = 10,
    obstacle: Callable[[Subject], str] = lambda _: "",
    own_rounds: int | None = 100,
    quick: bool = True,
    shrink: bool = True,
) -> Callable[[Callable[[Trial], Any]], Check]:
    def make(run: Callable[[Trial], Any]) -> Check:
        statement = " ".join((run.__doc__ or "").split("\n\n")[0].split())
        return Check(
            run.__name__, statement, run, cases, budget, obstacle, own_rounds, quick, shrink
        )

    return make


def needs_exact(subject: Subject) -> str:
    if subject.target.contracts_only:
        return "the learner promises contracts only"
    return "" if subject.target.is_exact else "the learner is approximate; see excess_loss"
