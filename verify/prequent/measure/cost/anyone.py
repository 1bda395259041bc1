"""The cost of anyone's learner: rounds of predict, or loss, and then update."""

import gc
import itertools
import pickle
import textwrap
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from prequent_reference.models import (
    InputError,
    KernelGP,
    LinearGaussian,
    LinearGibbs,
    Model,
    Ridge,
)

from ...cases.gate import streams
from ...engine import Result, Verdict, journal, tolerances
from ...engine.errors import describe_error
from ...engine.learners import Maker
from ...engine.result import BAD_INPUT
from ...engine.task import Task
from . import timing
from .verdicts import Growth, Pair

# A run stops at this many rounds, or sooner if it has used this much CPU time.
_MOST_ROUNDS, _PATIENCE = 2**16, 0.5
_LONGEST = 5.0
_EARLY, _LEAST_SPAN, _CHUNK = 16, 8, 256
_DIMS = 160, 1280


def _rows(model: Model, seed: int, chunk: int = _CHUNK) -> Iterator[tuple[Any, Any]]:
    """An endless stream in which no real input repeats."""
    random = np.random.default_rng(seed)
    while True:
        xs, ys = streams.synthesise(
            model, "plain", chunk if not isinstance(model, KernelGP) else 32, random
        )
        if xs.dtype.kind == "f":
            xs = xs * 0.99 + random.random(xs.shape) / 128
        for x, y in zip(xs, ys, strict=True):
            yield streams.handed(model, x), streams.handed(model, y, outcome=True)


class _Run:
    def __init__(self, make: Maker, model: Model, rows: Iterator[tuple[Any, Any]]) -> None:
        self.rows, self.rounds, maker = rows, 0, make.resolve()
        with journal.calling("make(model)"):
            self.learner = maker(model)
            self.predicts = hasattr(self.learner, "predict") and not isinstance(model, LinearGibbs)
        self.model_text = (
            textwrap.shorten(repr(model), 150) if getattr(model, "dim", 0) <= 8 else model.name
        )

    def prepare(self, rounds: int) -> Callable[[], None]:
        """The next rounds, ready to be timed."""
        batch, learner, first = list(itertools.islice(self.rows, rounds)), self.learner, self.rounds
        call = f"{'predict' if self.predicts else 'loss'} or update, under {self.model_text},"
        next_round = journal.current().next_round
        self.rounds += rounds

        def play() -> None:
            with journal.calling(call, first):
                for x, y in batch:
                    next_round()
                    if self.predicts:
                        learner.predict(x)
                    else:
                        learner.loss(x, y)
                    learner.update(x, y)

        return play

    def advance(self, rounds: int) -> tuple[float, int]:
        """The seconds that they took, and the rounds."""
        return timing.seconds(self.prepare(rounds)), rounds


def guarded(task: Task) -> Result | list[Result]:
    try:
        return task.work()
    except (KeyboardInterrupt, journal.Stopped):
        raise
    except BaseException as error:
        crash = describe_error(error)
        reason = f"the learner could not be run; try prequent check. {crash}"
        return replace(task.unfinished(reason, BAD_INPUT)[0], crash=crash)


def _doublings(run: _Run, most: int, patience: float) -> Iterator[None]:
    """Double the run's length, and pause after each doubling."""
    run.advance(_EARLY)  # A first call may compile.
    spent = last = coming = 0.0
    while run.rounds < _EARLY * _LEAST_SPAN or (
        run.rounds < most and spent + coming < 3 * patience
    ):
        rounds = run.rounds
        took = run.advance(rounds)[0]
        spent, coming, last = spent + took, took * max(2, took / (last or 1)), took
        yield


def _late_against_early(late: _Run, fresh: Callable[[], _Run], order: float) -> Callable[[], Pair]:
    """Late blocks are consecutive and long, so that work done only now and then is counted."""
    # An order shows only once its term is past the fixed cost, so the span is then short.
    early = max(_EARLY, late.rounds // (_LEAST_SPAN if order else 256))
    block, burst = -(-late.rounds // 44), max(4, early // (8 if order else 1))

    def young(repeats: int) -> tuple[float, int]:
        runs = [fresh() for _ in range(repeats)]
        for run in runs:
            run.advance(early)
        bursts = [run.prepare(burst) for run in runs]
        return timing.seconds(lambda: [play() for play in bursts]), repeats * burst

    small, large = timing.Blocks(young), timing.Blocks(lambda times: late.advance(times * block))

    def pair() -> Pair:
        quick, slow = small(), large()
        return Pair(early + burst / 2, late.rounds - large.repeats * block / 2, quick, slow)

    return pair


def time_in_rounds(make: Maker, model: Model, order: float, seed: int) -> Result:
    """A rescan at numpy's speed hides behind the fixed cost for a long time, so a learner that
    shows any trend is followed for as long as there is time."""
    growth = Growth("time_in_t", model.name, "The time of a round", "t", order)
    start = timing.clock()

    def fresh() -> _Run:
        return _Run(make, model, _rows(model, seed))

    late = fresh()
    for _ in _doublings(late, _MOST_ROUNDS, _PATIENCE):
        pass
    while True:
        pair = _late_against_early(late, fresh, order)
        pairs = [pair() for _ in range(timing.PAIRS)]
        result, trend = growth.of_times(pairs), float(np.median(growth.excess(pairs)))
        further = late.rounds // 2
        spent = timing.clock() - start + 2 * further * pairs[-1].large_seconds
        if result.verdict == Verdict.VIOLATED:
            return result
        if trend < tolerances.SUSPECT_TIME or spent > _LONGEST:
            return timing.decide(growth, pair, pairs)
        late.advance(further)


def _pickled(learner: Any) -> int:
    with journal.calling("pickle"):
        return len(cloudpickle.dumps(learner, pickle.HIGHEST_PROTOCOL))


def _heap(_: Any) -> int:
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


def _watch(
    make: Maker, model: Model, seed: int, size: Callable[[Any], int]
) -> tuple[list[int], list[int]]:
    """Sizes at three times, each four times the last."""
    run = _Run(make, model, _rows(model, seed))
    seen = [(run.rounds, size(run.learner)) for _ in _doublings(run, _MOST_ROUNDS, _PATIENCE)]
    times, sizes = zip(*seen[::-2][2::-1], strict=True)
    return list(times), list(sizes)


def state_in_rounds(make: Maker, model: Model, order: float, seed: int) -> Result:
    """A pickle shows a few bytes. The heap also shows what a class or a module keeps."""
    growth, results = Growth("state_in_t", model.name, "The state", "t", order), []
    with suppress(pickle.PicklingError, TypeError):
        results.append(
            growth.of_bytes(
                *_watch(make, model, seed, _pickled), tolerances.PICKLE_BYTES, "pickled"
            )
        )
    tracing = tracemalloc.is_tracing()
    gc.freeze()  # So that collections look at new objects only.
    tracemalloc.start()
    try:
        results.append(
            growth.of_bytes(*_watch(make, model, seed, _heap), tolerances.HEAP_BYTES, "on the heap")
        )
    finally:
        gc.unfreeze()
        if not tracing:
            tracemalloc.stop()
    return max(
        results, key=lambda r: (r.verdict == Verdict.VIOLATED, r.verdict == Verdict.UNDECIDED)
    )


def widened(model: Model) -> list[Model]:
    if isinstance(model, Ridge | KernelGP):
        return [model.replace(dim=dim) for dim in _DIMS]
    if isinstance(model, LinearGaussian):
        return [
            model.replace(prior_mean=np.ones(dim), prior_cov=np.eye(dim) + 1 / dim) for dim in _DIMS
        ]
    raise InputError("dim_order", "applies to ridge, linear-gaussian and kernel-gp")


def time_in_dim(make: Maker, models: list[Model], order: float, seed: int) -> Result:
    random = np.random.default_rng(seed)

    def run(model: Any) -> _Run:
        rows = (
            (random.standard_normal(model.dim) / model.dim**0.5, random.standard_normal())
            for _ in itertools.count()
        )
        return _Run(make, model, rows)

    small, large = map(run, models)
    growth = Growth("time_in_dim", models[0].name, "The time of a round", "dim", order)
    return timing.compare(growth, _DIMS, lambda times: small.advance(8 * times), large.advance)
