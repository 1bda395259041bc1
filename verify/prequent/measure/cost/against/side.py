"""One version of the learner, in a process of its own, which keeps its state between questions."""

import dataclasses
import gc
import os
import pickle
import sys
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from prequent_reference.models.laws import Law
from prequent_reference.models.validation import Floats, InputError

from ....engine import journal
from ....engine.errors import CodeError, describe_error
from ....engine.named import Named
from ....engine.task import Stop
from ....engine.workers import Job, Workers
from ....families import Choice, family_of
from .. import timing
from ..runs import Run, Setting
from .counterparts import counterpart
from .importing import Redirection
from .provenance import Provenance, Witness
from .survey import Timing
from .trees import Trees

_Answer = TypeVar("_Answer")
BATCH = 256
_WARMING = 8
# These rounds come before each timing, since a learner may put off its set-up until them.
_UNTIMED = 2


class Request(NamedTuple):
    """What both sides are to run. They share one processor, as cores may differ in speed.

    `models` is pickled, since loading it may import the user's code, which must wait.
    """

    trees: Trees
    address: str
    models: bytes
    seed: int
    processor: int | None


class Introduction(NamedTuple):
    """`borrowed` has the addresses that the revision lacks, for which the working tree served."""

    model: str
    rows: bytes
    takes_batches: bool
    borrowed: list[str]


class Learner:
    """The user's learner, as its own process holds it."""

    def __init__(self, request: Request, tree: Path) -> None:
        trees, self.borrowed = request.trees, list[str]()
        self._streams = 0
        sys.dont_write_bytecode = True
        # numba would write its cache beside the user's sources.
        os.environ["NUMBA_CACHE_DIR"] = str(trees.old.with_name("numba"))
        if request.processor is not None:
            os.sched_setaffinity(0, {request.processor})
        make = Named.of(request.address)
        self._redirection, self._witness = Redirection(trees, tree), Witness()
        sys.meta_path.insert(0, self._redirection)
        models: Choice = pickle.loads(request.models)
        if tree == trees.old:
            make = self._at_revision(make, trees)
            models = dataclasses.replace(models, named=self._at_revision(models.named, trees))
        family = models.some(1)[0] if models.is_own else family_of(models.only_model())
        self.setting = Setting.of(make, family, request.seed)

    def _at_revision(self, named: Named, trees: Trees) -> Named:
        """What is named by its module is left to the redirection."""
        if not (named.address and named.address.rpartition(":")[0].endswith(".py")):
            return named
        if (old := counterpart(trees, named.address)) is None:
            self.borrowed.append(named.address)
        return old or named

    def introduce(self) -> Introduction:
        """This also compiles whatever the first calls compile."""
        self.setting.make.load()
        threadpool_limits(1)
        with self._witness.tracing_calls() as begin_rounds:
            run = Run(self.setting)
            begin_rounds()
            run.prepare(_WARMING)()
            run.skip(_WARMING)
        rows = b"".join(np.asarray(part).tobytes() for part in self.setting.pool)
        return Introduction(repr(self.setting.family.model), rows, run.takes_batches, self.borrowed)

    def provenance(self) -> Provenance:
        return self._witness.provenance(self._redirection)

    def _with_new_rows(self) -> Setting:
        """Or a cache in the user's module would know them. Both sides ask equally often."""
        self._streams += 1
        return self.setting._replace(seed=self.setting.seed + self._streams)

    def time(self, rounds: int, in_batches: bool, afresh: bool) -> Timing:
        """The first rounds of a fresh learner, or else the next ones of the last."""
        if afresh:
            self._run = Run(self._with_new_rows())
            (self._run.prepare_batch if in_batches else self._run.prepare)(_UNTIMED)()
        if in_batches:
            sizes = (min(BATCH, rounds - first) for first in range(0, rounds, BATCH))
            parts = [self._run.prepare_batch(size) for size in sizes]
        else:
            parts = [self._run.prepare(rounds)]
        start = timing.elapsed()
        return Timing(timing.seconds(lambda: [play() for play in parts]), timing.elapsed() - start)

    def memory(self, rounds: int) -> tuple[int, int]:
        """The bytes that the learner holds after these rounds, and the most in use during them."""
        rows = Run(self._with_new_rows()).next_rows(rounds)
        gc.collect()
        tracemalloc.start()
        try:
            run = Run(self.setting)
            run.prepare_rows(rows)()
            gc.collect()
            return tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()

    def predictions(self, rounds: int) -> list[Floats]:
        """The numbers of each round's law, or its loss."""
        run, found = Run(self.setting), []
        for round_, (x, y) in enumerate(run.next_rows(rounds), start=1):
            with journal.calling("predict or update", round_):
                found.append(
                    _numbers(run.learner.predict(x) if run.predicts else run.learner.loss(x, y))
                )
                run.learner.update(x, y)
        return found


def _numbers(answer: Any) -> Floats:
    if isinstance(answer, Law):
        names = [field.name for field in dataclasses.fields(answer) if field.name != "factor"]
        parts = [getattr(answer, name) for name in names]
    elif hasattr(answer, "dist"):  # A frozen law of scipy's.
        parts = [answer.ppf([0.1, 0.5, 0.9])]
    else:
        named = (getattr(answer, name, None) for name in ("mean", "cov", "p"))
        parts = [part for part in named if not (part is None or callable(part))]
    return np.concatenate([np.ravel(part).astype(float) for part in parts or [answer]])


_held: list[Learner] = []
_asked = False


def is_a_side() -> bool:
    return _asked


def _answer(request: Request, tree: Path, question: Callable[[Learner], Any]) -> Any:
    global _asked
    _asked = True
    try:
        if not _held:
            _held.append(Learner(request, tree))
        return question(_held[0])
    except InputError as error:
        return _Failure(str(error))
    except (Exception, SystemExit) as error:
        return _Failure(describe_error(error))


class LearnerFailed(CodeError):
    """It raised, and its process can still be asked questions."""


class _Failure(NamedTuple):
    reason: str


class Side:
    """`workers` must be for this side alone. `title` names it in messages."""

    def __init__(
        self, title: str, request: Request, tree: Path, workers: Workers, timeout: float | None
    ) -> None:
        self.title, self._workers, self._timeout = title, workers, timeout
        self._ask, self._old = partial(_answer, request, tree), request.trees.old

    def ask(self, question: Callable[[Learner], _Answer]) -> _Answer:
        job = Job(partial(self._ask, question), retried=False)
        answer: _Answer | _Failure | Stop = dict(self._workers.run([job], 1, self._timeout))[0]
        if isinstance(answer, _Failure | Stop):
            reason = answer.reason if isinstance(answer, _Failure) else str(answer)
            shown = reason.replace(f"{self._old}{os.sep}", "")
            kind = LearnerFailed if isinstance(answer, _Failure) else CodeError
            raise kind(self.title, f"the learner could not be run. {shown}")
        return answer
