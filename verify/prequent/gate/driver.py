"""Call a learner, and write down what it says. Whatever it does wrong becomes a `Fault`."""

import math
import reprlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from prequent_reference.exact.forecasts import normal_losses
from prequent_reference.models import (
    Bernoulli,
    Floats,
    InputError,
    LinearGibbs,
    Model,
    MultivariateNormal,
    Normal,
    Point,
)

from ..cases.gate.streams import handed, is_binary, outcome_shape
from ..engine import journal
from ..engine.errors import describe_error

# One round: any of "mean", "var", "p", "loss", and "returned" for the loss that update returns.
Reading: TypeAlias = dict[str, Any]
# The same for a stream, with a leading axis of rounds.
Track: TypeAlias = dict[str, Floats]
# The user's own repr may raise, or run to pages.
BRIEF = reprlib.Repr()
BRIEF.maxother = 200


class Fault(Exception):
    """`crash` is the error with its place, if the learner raised one."""

    def __init__(self, note: str, rounds: int, crash: str = "") -> None:
        super().__init__(note)
        self.rounds, self.crash = rounds, crash


class Driver:
    def __init__(self, make: Callable[[Model], Any], model: Model) -> None:
        self.model, self.rounds = model, 0
        self.learner = self.call("make(model)", make, model)
        self.predicts = self.offers("predict") and not isinstance(model, LinearGibbs)
        self.scores = self.offers("loss")
        if not (self.offers("update") and (self.predicts or self.scores)):
            need = "loss" if isinstance(model, LinearGibbs) else "predict or loss"
            problem = f"a learner needs update, and {need}; make gave {kind_of(self.learner)}"
            raise self.fault(problem, crash=problem)

    def offers(self, method: str) -> bool:
        return callable(self.call(method, getattr, self.learner, method, None))

    def fault(self, note: str, crash: str = "") -> Fault:
        return Fault(f"round {self.rounds + 1}: {note}", self.rounds + 1, crash)

    def call(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with journal.calling(what, self.rounds + 1):
                return function(*arguments)
        except InputError as error:  # From the constructor of one of the package's laws.
            raise self.fault(f"{what} failed on its own numbers: {error}") from None
        except (KeyboardInterrupt, journal.Stopped):
            raise
        except BaseException as error:  # sys.exit and pytest.skip among them.
            crash = describe_error(error)
            raise self.fault(f"{what} raised {crash}", crash) from None

    def number(self, what: str, value: Any, size: int = 1) -> Any:
        if size == 1 and isinstance(value, float) and math.isfinite(value):
            return value
        array = self.call(what, np.asarray, math.nan if np.ma.is_masked(value) else value)
        if array.dtype.kind not in "iuf" or array.size != size or not np.isfinite(array).all():
            expected = "a finite number" if size == 1 else f"{size} finite numbers"
            raise self.fault(f"{what} returned {BRIEF.repr(value)}, where {expected} belongs")
        return float(array.item()) if size == 1 else array.astype(float).ravel()

    def loss(self, x: Any, y: Any) -> float:
        return float(self.number("loss", self.call("loss", self.learner.loss, x, y)))

    def read(self, x: Any, y: Any) -> Reading:
        model = self.model
        return self.read_uncopied(lambda: handed(model, x), lambda: handed(model, y, True))

    def read_uncopied(self, x: Callable[[], Any], y: Callable[[], Any]) -> Reading:
        reading = (
            self._law(self.call("predict", self.learner.predict, x())) if self.predicts else {}
        )
        return reading | ({"loss": self.loss(x(), y())} if self.scores else {})

    def learn(self, x: Any, y: Any) -> Reading:
        return self.learn_uncopied(handed(self.model, x), handed(self.model, y, True))

    def learn_uncopied(self, x: Any, y: Any) -> Reading:
        returned = self.call("update", self.learner.update, x, y)
        # Returning self, for chaining, is a common way to return nothing.
        nothing = returned is None or returned is self.learner
        reading = {} if nothing else {"returned": self.number("update", returned)}
        self.rounds += 1
        return reading

    def learn_many(self, xs: Any, ys: Any) -> Floats | None:
        """The arrays are handed over as they are."""
        returned = self.call("update_many", self.learner.update_many, xs, ys)
        nothing = returned is None or returned is self.learner
        losses = None if nothing else np.atleast_1d(self.number("update_many", returned, len(ys)))
        self.rounds += len(ys)
        return losses

    def play(self, xs: Any, ys: Any) -> Track:
        return stacked([self.read(x, y) | self.learn(x, y) for x, y in zip(xs, ys, strict=True)])

    def _law(self, law: Any) -> Reading:
        size = math.prod(outcome_shape(self.model))
        if is_binary(self.model) and isinstance(law, Bernoulli):
            return {"p": law.p}
        if isinstance(law, Point) and np.size(law.mean) == size:
            return {"p": law.mean} if is_binary(self.model) else {"mean": np.ravel(law.mean)}
        if (
            isinstance(law, Normal | MultivariateNormal)
            and np.size(law.mean) == size
            and not is_binary(self.model)
        ):
            cov = [[law.var]] if isinstance(law, Normal) else law.cov
            return {"mean": np.ravel(law.mean), "var": np.array(cov)}
        expected = "Normal" if size == 1 else f"MultivariateNormal of {size} entries"
        expected = "Bernoulli" if is_binary(self.model) else expected
        belongs = f"where a pq.{expected} or a pq.Point belongs"
        crash = f"predict returned {kind_of(law)}, {belongs}"
        raise self.fault(f"predict returned {BRIEF.repr(law)}, {belongs}", crash)


def kind_of(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


def stacked(readings: list[Reading]) -> Track:
    for t, reading in enumerate(readings):
        if missing := reading.keys() ^ readings[0].keys():
            what = ", ".join(sorted(missing)).replace("returned", "a loss from update")
            raise Fault(f"round {t + 1}: some rounds give {what}, and others do not", t + 1)
    return {name: np.array([reading[name] for reading in readings]) for name in readings[0]}


def implied_losses(track: Track, ys: Floats) -> Floats | None:
    """The loss of the predicted law, if it has a density."""
    if "p" in track:
        with np.errstate(divide="ignore"):
            return np.array(-np.log(np.where(ys, track["p"], 1 - track["p"])))
    if "var" in track:
        return normal_losses(track["mean"], track["var"], ys.reshape(track["mean"].shape))[0]
    return None


def losses_in(track: Track, ys: Floats) -> Floats | None:
    """The learner's losses from before each update, however it states them."""
    return track["loss"] if "loss" in track else implied_losses(track, ys)
