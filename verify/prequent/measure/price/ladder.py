"""Climb a ladder of budgets until more buys nothing, and pick the first rung that is enough."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from prequent_reference.models import Floats, Model

from ...cases.files.dataset import Dataset
from ...engine import tolerances

Budget: TypeAlias = dict[str, int]


@dataclass(eq=False)
class Run:
    """One learner on the whole stream. `losses` is in the user's units.

    A random learner's is the mean of several runs, and `noise` the standard error of its total.
    `beliefs` holds the posterior at each checkpoint, in whatever form the study compares.
    """

    losses: Floats
    seconds: float | None = None
    memory: int | None = None
    budget: Budget = field(default_factory=dict)
    beliefs: list[Any] = field(default_factory=list)
    predictions: dict[str, Floats] = field(default_factory=dict)
    coverage: float | None = None
    noise: float = 0.0
    fit: Any = None

    @property
    def label(self) -> str:
        return ", ".join(f"{name} = {value:,}" for name, value in self.budget.items())

    def excess_over(self, other: "Run") -> float:
        return float((self.losses - other.losses).sum())


class Study(ABC):
    """A model fitted to a data set, and its learners."""

    model: Model
    # Lines that say what was done to the data, and which fields were fitted.
    notes: list[str]
    # What the distance from the exact posterior measures.
    distance_note: str

    def __init__(self, data: Dataset, given: dict[str, Any], seed: int) -> None:
        self.data, self.given, self.seed, self.rounds = data, given, seed, len(data.ys)
        self.checkpoints = [max(1, self.rounds // 10), self.rounds // 2, self.rounds]
        self.notes = []

    def stages(self) -> list[slice]:
        return [
            slice(*ends) for ends in zip([0, *self.checkpoints], self.checkpoints, strict=False)
        ]

    def note_fitted(self, names: list[str], how: str = "") -> None:
        if fitted := [name for name in names if name not in self.given]:
            self.notes.append(f"{', '.join(fitted)} fitted by marginal likelihood{how}")

    @abstractmethod
    def budgets(self) -> list[Budget]:
        """The whole ladder, as far as is affordable."""

    @abstractmethod
    def run(self, budget: Budget) -> Run: ...

    @abstractmethod
    def exact(self, tolerance: float) -> Run | str:
        """Exact Bayes, or why it is out of reach."""

    @abstractmethod
    def distance(self, ours: Any, theirs: Any) -> float:
        """W2 between two of a run's beliefs."""

    @abstractmethod
    def naive(self) -> tuple[str, Floats]:
        """A predictor that ignores the inputs, and its losses."""

    @abstractmethod
    def rule(self) -> tuple[str, float | None]:
        """The paper's budget for this horizon, in words and as a number."""

    @abstractmethod
    def picture(self, chosen: Run, reference: Run) -> list[dict[str, Any]]:
        """Curves of the fit, if there is one input."""

    def could_hide_more(self, budget: Budget, tolerance: float) -> bool:
        """Whether a larger budget might still matter, though the last few did not."""
        return False


@dataclass(frozen=True)
class Ladder:
    """If exact Bayes is out of reach, `obstacle` says why, and the reference is the top rung."""

    rungs: list[Run]
    reference: Run
    obstacle: str | None
    converged: bool
    chosen: Run | None

    def excess(self, run: Run) -> float:
        return run.excess_over(self.reference)


def climb(study: Study, tolerance: float, tell: Callable[[int, int, str], None]) -> Ladder:
    budgets, allowed = study.budgets(), tolerance * study.rounds
    tell(1, len(budgets) + 2, "fitted the model")
    exact = study.exact(tolerance)
    tell(2, len(budgets) + 2, "exact Bayes")
    rungs: list[Run] = []

    def settled() -> bool:
        """The last two rungs before the reference, exact or not, are all but equal to it."""
        *others, last = [*rungs, exact][-3:] if isinstance(exact, Run) else rungs[-3:]
        gaps = [abs(run.excess_over(last)) + run.noise for run in others]
        return len(gaps) == 2 and max(gaps) <= tolerances.SETTLED * allowed

    for budget in budgets:
        rungs.append(study.run(budget))
        tell(len(rungs) + 2, len(budgets) + 2, rungs[-1].label)
        if settled() and not study.could_hide_more(budget, tolerance):
            break
    if isinstance(exact, Run):
        reference, candidates, obstacle, converged = exact, rungs, None, True
    else:
        converged = settled() and not study.could_hide_more(rungs[-1].budget, tolerance)
        *candidates, reference = rungs
        obstacle = exact
    within = [
        run.excess_over(reference) + 2 * np.hypot(run.noise, reference.noise) <= allowed
        for run in candidates
    ]
    first = len(within) - [*reversed(within), False].index(False)
    chosen = candidates[first] if converged and first < len(candidates) else None
    return Ladder(candidates, reference, obstacle, converged, chosen)
