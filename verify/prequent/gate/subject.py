"""A learner under test: how to make it, what it aims at, and where it is to be tried."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from hypothesis.strategies import SearchStrategy

from prequent_reference.models import Model
from prequent_reference.models.validation import InputError, one_of, positive

from ..cases.gate import models, streams
from ..engine import tolerances
from ..engine.claim import Case
from ..engine.learners import Maker

GRADES = ("stable", "ordinary")


@dataclass(frozen=True, kw_only=True)
class Target:
    """What a learner promises. With nothing set, that is exact Bayes in float64."""

    rank: int | None = None
    budget: float | None = None
    w2_budget: float | None = None
    contracts_only: bool = False
    float32: bool = False
    stress: str | None = None

    def __post_init__(self) -> None:
        for name in ("budget", "w2_budget"):
            if getattr(self, name) is not None:
                positive(name, getattr(self, name))
        if self.contracts_only and (self.rank, self.budget) != (None, None):
            raise InputError(
                "contracts_only", "compares with no reference, so it takes no rank or budget"
            )
        if self.w2_budget is not None and self.budget is None:
            raise InputError(
                "w2_budget", "is for an approximate learner, which also needs a budget"
            )
        if self.stress is not None:
            one_of("stress", self.stress, GRADES)
            if not self.is_exact:
                raise InputError("stress", "grades rounding, so it needs an exact or rank target")

    @property
    def is_exact(self) -> bool:
        """Whether every prediction should match the reference to rounding."""
        return self.budget is None and not self.contracts_only

    @property
    def roundoff(self) -> float:
        return tolerances.UNIT_ROUNDOFF_32 if self.float32 else tolerances.UNIT_ROUNDOFF

    @property
    def formula(self) -> float:
        return tolerances.FORMULA_32 if self.float32 else tolerances.FORMULA

    @property
    def well_conditioned(self) -> float:
        return tolerances.WELL_CONDITIONED_32 if self.float32 else tolerances.WELL_CONDITIONED


@dataclass(frozen=True, kw_only=True)
class Subject:
    """`explain` turns on hints, which are too slow for every step of a search."""

    make: Maker
    kind: type[Model]
    target: Target = Target()
    params: Mapping[str, Any] = field(default_factory=dict)
    stream: Case | None = None
    explain: bool = False
    deep: bool = False

    def models(self, harsh: bool = False) -> SearchStrategy[Model]:
        return models.models(self.kind, models.narrowing(self.kind, self.params), harsh)

    def short_streams(self) -> SearchStrategy[Case]:
        return streams.short(self.models(), self.target.well_conditioned)

    def seeded_streams(self, shapes: tuple[str, ...], rounds: int) -> SearchStrategy[Case]:
        return streams.seeded(self.models(), shapes, rounds, self.target.well_conditioned)

    def origin(self) -> dict[str, Any]:
        learner = {"learner": self.make.address, "model": self.kind.name}
        return {"kind": "learner", **learner, "target": asdict(self.target)}
