"""Run both versions side by side on the same streams, and time them in turn."""

import itertools
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import cloudpickle

from prequent_reference.models.validation import InputError

from ....engine import Report, Result, Verdict
from ....engine.errors import CodeError
from ....engine.named import Named
from ....engine.runner import Progress, new_workers
from ....engine.task import matches
from ....families import Choice
from . import revision
from .counterparts import why_not_to_borrow
from .findings import MEASURES, Limit, on_predictions
from .provenance import changed_files, objection
from .side import Learner, LearnerFailed, Request, Side, is_a_side
from .survey import Block, Timing, choose_block
from .trees import Trees

SLOWDOWN = 1.2
# Two processes of the same code differ by a few percent, so each pair of them gives only a few
# pairs of timings. More are started while a verdict is open and there is time.
_PAIRS, _FEWEST_STARTS, _MOST_STARTS, _PATIENCE = 4, 3, 30, 15.0
_TIMED = ("time_a_round", "update_many")
# A learner that keeps a random amount is accused by chance less than once in C(12, 6) = 924 times.
_MEMORY_RUNS = 6
_FEWEST_COMPARED, _MOST_COMPARED = 16, 64
_LISTED = 5


def compare(
    make: Named,
    models: Choice,
    limit: Limit,
    pattern: str | None,
    seed: int,
    timeout: float | None,
    progress: Progress | None,
) -> Report:
    if make.address is None:
        problem = "the old side loads the learner by name, so give FILE.py:NAME or module:NAME"
        raise InputError("against", problem)
    if is_a_side():
        problem = "each side loads the learner's file, which must not itself start a comparison; "
        raise InputError("against", problem + 'put that call under `if __name__ == "__main__":`')
    where = make.address.rpartition(":")[0]
    homes = [Path(where).resolve().parent] if where.endswith(".py") else []
    repository = revision.repository_of(*homes, Path.cwd())
    commit = revision.commit_of(repository, limit.revision)
    wanted = [measure for measure in MEASURES if matches(pattern, measure)]
    if not models.is_own:  # It is drawn once, and not by each of the processes.
        models = Choice.of(models.some(1)[0].model)
    with tempfile.TemporaryDirectory(prefix="prequent-") as scratch:
        old = Path(scratch).resolve() / "revision"
        revision.export(repository, commit, old)
        trees = Trees(repository, old, revision.projects_in(repository, old))
        request = Request(trees, make.address, cloudpickle.dumps(models), seed, _a_processor())
        comparison = _Comparison(request, limit, timeout)
        results = comparison.results(wanted, progress) if wanted else []
    settings = {"learner": make.address, "model": comparison.model, "commit": commit}
    return Report("cost", results, settings, scope=tuple(comparison.remarks))


def _a_processor() -> int | None:
    if not hasattr(os, "sched_getaffinity"):
        return None
    allowed = sorted(os.sched_getaffinity(0))
    return allowed[os.getpid() % len(allowed)]


class _Comparison:
    def __init__(self, request: Request, limit: Limit, timeout: float | None) -> None:
        self.request, self.limit, self.timeout = request, limit, timeout
        self.model, self.remarks = "", list[str]()
        self._blocks: dict[str, Block] = {}
        self._pairs: dict[str, list[tuple[float, float]]] = {name: [] for name in _TIMED}

    def results(self, wanted: Sequence[str], progress: Progress | None) -> list[Result]:
        start = time.monotonic()
        with self._sides() as sides:
            found = self._examine(*sides, wanted)
            timed = [measure for measure in wanted if measure not in found]
            self._time(*sides, timed)
        for starts in range(1, _MOST_STARTS + 1):
            found |= {m: self.limit.of_times(m, self._pairs[m], self._blocks[m]) for m in timed}
            timed = [m for m in timed if starts < _FEWEST_STARTS or self.limit.is_open(found[m])]
            if progress:
                progress(len(wanted) - len(timed), len(wanted), [found[(timed or wanted)[0]]])
            late = starts >= _FEWEST_STARTS and time.monotonic() - start > _PATIENCE
            if late or not timed or starts == _MOST_STARTS:
                break
            with self._sides() as sides:
                for side in sides:
                    side.ask(Learner.introduce)
                self._time(*sides, timed)
        seconds = (time.monotonic() - start) / len(wanted)
        return [replace(found[measure], seconds=seconds) for measure in wanted]

    @contextmanager
    def _sides(self) -> Iterator[tuple[Side, Side]]:
        request, trees = self.request, self.request.trees
        with new_workers() as ours, new_workers() as theirs:
            new = Side("in the working tree", request, trees.new, ours, self.timeout)
            yield new, Side(f"at {self.limit.revision}", request, trees.old, theirs, self.timeout)

    def _examine(self, new: Side, old: Side, wanted: Sequence[str]) -> dict[str, Result]:
        """Show that the comparison is fair, and give the results that need no timing."""
        trees = self.request.trees
        try:
            ours = new.ask(Learner.introduce)
        except LearnerFailed:  # It may have failed for want of an extension that is installed.
            self._refuse(objection(trees, new.ask(Learner.provenance), None, set()))
            raise
        self._refuse(objection(trees, new.ask(Learner.provenance), None, set()))
        theirs = old.ask(Learner.introduce)
        if self.request.address in theirs.borrowed:
            self._refuse(why_not_to_borrow(trees, self.request.address))
        if ours.rows != theirs.rows:
            self._refuse("the model's class has changed, and gives other streams there")
        self.model, found = ours.model, {}
        self._blocks["time_a_round"] = block = self._block(new, old, "time_a_round")
        if "memory" in wanted:
            found["memory"] = self._memory(new, old, block.rounds)
        if not (ours.takes_batches and theirs.takes_batches):
            owners = (
                "only one version has"
                if ours.takes_batches != theirs.takes_batches
                else "the learner has no"
            )
            pending = self.limit.pending("update_many", f"{owners} update_many")
            found["update_many"] = replace(pending, verdict=Verdict.SKIPPED)
        elif "update_many" in wanted:
            self._blocks["update_many"] = self._block(new, old, "update_many")
        self._check_provenance(new, old, theirs.borrowed)
        rounds = min(max(_FEWEST_COMPARED, block.rounds), _MOST_COMPARED)
        question = partial(Learner.predictions, rounds=rounds)
        self.remarks.append(on_predictions(*(side.ask(question) for side in (new, new, old))))
        return found

    def _check_provenance(self, new: Side, old: Side, borrowed: Sequence[str]) -> None:
        """After the longest runs, since code may import more as it goes."""
        trees = self.request.trees
        shared = {Path(address.rpartition(":")[0]).resolve() for address in borrowed}
        ours, theirs = new.ask(Learner.provenance), old.ask(Learner.provenance)
        self._refuse(objection(trees, ours, theirs, shared))
        for address in borrowed:
            role = "adapter" if address == self.request.address else "model"
            self.remarks.append(
                f"{address} is not in {self.limit.revision}, so both sides used the working "
                f"tree's {role}, and its own code was not compared."
            )
        changed = [n for n in changed_files(trees, ours, theirs) if trees.new / n not in shared]
        more = f" and {len(changed) - _LISTED} more" if len(changed) > _LISTED else ""
        listed = ", ".join(changed[:_LISTED]) + more if changed else "none"
        self.remarks.append(f"Of the files that the learner uses, these have changed: {listed}.")

    def _refuse(self, reason: str) -> None:
        if reason:
            raise CodeError(f"cannot compare with {self.limit.revision}", reason)

    def _memory(self, new: Side, old: Side, rounds: int) -> Result:
        question = partial(Learner.memory, rounds=rounds)
        ours, theirs = [new.ask(question)], [old.ask(question)]
        if self.limit.of_memory(ours, theirs, rounds).verdict != Verdict.HOLDS:
            ours, theirs = (
                [side.ask(question) for _ in range(_MEMORY_RUNS)] for side in (new, old)
            )
        return self.limit.of_memory(ours, theirs, rounds)

    def _block(self, new: Side, old: Side, measure: str) -> Block:
        turns = itertools.count()

        def play(rounds: int, afresh: bool) -> tuple[Timing, Timing]:
            return _in_turn(new, old, measure, rounds, next(turns), afresh)

        return choose_block(play, self.limit.rounds)

    def _time(self, new: Side, old: Side, measures: Sequence[str]) -> None:
        for measure in measures:
            block = self._blocks[measure]
            for turn in range(_PAIRS):
                ours, theirs = _in_turn(new, old, measure, block.rounds, turn, afresh=True)
                self._pairs[measure].append((block.seconds(ours), block.seconds(theirs)))


def _in_turn(
    new: Side, old: Side, measure: str, rounds: int, turn: int, afresh: bool
) -> tuple[Timing, Timing]:
    """Each goes first in turn, so that a drift in the machine's speed favours neither."""
    in_batches = measure == "update_many"
    question = partial(Learner.time, rounds=rounds, in_batches=in_batches, afresh=afresh)
    taken = {side: side.ask(question) for side in (new, old)[:: (-1) ** turn]}
    return taken[new], taken[old]
