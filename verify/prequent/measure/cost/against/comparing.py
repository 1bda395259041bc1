"""Run both versions side by side on the same streams, and time them in turn."""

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
from .. import timing
from . import revision
from .counterparts import why_not_to_borrow
from .findings import MEASURES, Limit, on_predictions
from .provenance import changed_files, objection
from .side import Learner, LearnerFailed, Request, Side
from .trees import Trees

SLOWDOWN = 1.2
# A block is the first rounds of the stream: as many as take this long, within these limits.
_BLOCK_SECONDS, _FEWEST_ROUNDS, _MOST_ROUNDS = 0.05, 16, 2**15
# Two processes of the same code differ by a few percent, so each pair of them gives only a few
# pairs of timings. More are started while a verdict is open and there is time.
_PAIRS, _FEWEST_STARTS, _MOST_STARTS, _PATIENCE = 4, 3, 30, 15.0
_TIMERS = {"time_a_round": Learner.time_rounds, "update_many": Learner.time_batches}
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
    where = make.address.rpartition(":")[0]
    homes = [Path(where).resolve().parent] if where.endswith(".py") else []
    repository = revision.repository_of(*homes, Path.cwd())
    commit = revision.commit_of(repository, limit.revision)
    wanted = [measure for measure in MEASURES if matches(pattern, measure)]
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
        self._rounds: dict[str, int] = {}
        self._pairs: dict[str, list[tuple[float, float]]] = {name: [] for name in _TIMERS}

    def results(self, wanted: Sequence[str], progress: Progress | None) -> list[Result]:
        start = time.monotonic()
        with self._sides() as sides:
            found = self._examine(*sides, wanted)
            timed = [measure for measure in wanted if measure not in found]
            self._time(*sides, timed)
        for starts in range(1, _MOST_STARTS + 1):
            found |= {m: self.limit.of_times(m, self._pairs[m], self._rounds[m]) for m in timed}
            timed = [
                m for m in timed if starts < _FEWEST_STARTS or found[m].verdict == Verdict.UNDECIDED
            ]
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
        self._rounds["time_a_round"] = rounds = self._block(new, old, "time_a_round")
        if "memory" in wanted:
            sizes = [side.ask(partial(Learner.memory, rounds=rounds)) for side in (new, old)]
            found["memory"] = self.limit.of_memory(sizes[0], sizes[1], rounds)
        if not (ours.takes_batches and theirs.takes_batches):
            owners = (
                "only one version has"
                if ours.takes_batches != theirs.takes_batches
                else "the learner has no"
            )
            pending = self.limit.pending("update_many", f"{owners} update_many")
            found["update_many"] = replace(pending, verdict=Verdict.SKIPPED)
        elif "update_many" in wanted:
            self._rounds["update_many"] = self._block(new, old, "update_many")
        self._check_provenance(new, old, theirs.borrowed)
        self.remarks.append(
            on_predictions(*(side.ask(Learner.predictions) for side in (new, new, old)))
        )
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

    def _block(self, new: Side, old: Side, measure: str) -> int:
        rounds, enough = _FEWEST_ROUNDS, max(_BLOCK_SECONDS, timing.shortest_block())
        while rounds < _MOST_ROUNDS:
            seconds = max(side.ask(partial(_TIMERS[measure], rounds=rounds)) for side in (new, old))
            if seconds >= enough:
                break
            rounds *= 4 if 8 * seconds < enough else 2
        return rounds

    def _time(self, new: Side, old: Side, measures: Sequence[str]) -> None:
        for measure in measures:
            question = partial(_TIMERS[measure], rounds=self._rounds[measure])
            for pair in range(_PAIRS):
                # Each goes first in turn, so that a drift in the machine's speed favours neither.
                seconds = {side: side.ask(question) for side in (new, old)[:: (-1) ** pair]}
                self._pairs[measure].append((seconds[new], seconds[old]))
