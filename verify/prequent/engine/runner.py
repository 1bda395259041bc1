"""Run tasks here, in worker processes or on a Dask cluster. None is ever lost or passed unrun."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

from threadpoolctl import threadpool_limits

from prequent_reference.models.validation import InputError, whole

from .comparison import Verdict
from .files import SAVE_TO, save_failure
from .result import HARNESS_FAULT, PASSED, Report, Result
from .search import describe_error

Progress: TypeAlias = Callable[[int, int, Sequence[Result]], None]
_Finished: TypeAlias = Generator[tuple[int, list[Result]], None, None]
_CONNECT_SECONDS, _WORKERLESS_SECONDS = 10, 60


@dataclass(frozen=True)
class Task:
    """Work whose results depend on nothing but its own arguments."""

    id: str
    source: str
    work: Callable[[], Result | list[Result]]

    def unfinished(self, reason: str, trouble: int = HARNESS_FAULT) -> list[Result]:
        verdict = Verdict.UNDECIDED
        return [
            Result(id=self.id, source=self.source, verdict=verdict, detail=reason, trouble=trouble)
        ]


def matches(pattern: str | None, *names: str) -> bool:
    """Whether a name contains the pattern, in any case. Shell wildcards work too."""
    wanted = f"*{pattern or ''}*".lower()
    return any(wanted[1:-1] in name.lower() or fnmatchcase(name.lower(), wanted) for name in names)


def run(
    command: str,
    tasks: Sequence[Task],
    settings: dict[str, Any],
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    save_to: str | Path | None = SAVE_TO,
    progress: Progress | None = None,
) -> Report:
    """After Ctrl-C the report holds what was finished, and is marked incomplete."""
    if scheduler is not None:
        finished = _on_cluster(tasks, scheduler)
    elif whole("jobs", jobs) > 1:
        finished = _in_processes(tasks, jobs)
    else:
        finished = (_perform(index, task) for index, task in enumerate(tasks))
    done: dict[int, list[Result]] = {}
    try:
        with closing(finished):
            for index, results in finished:
                done[index] = [save_failure(result, save_to) for result in results]
                if progress:
                    progress(len(done), len(tasks), done[index])
    except KeyboardInterrupt:
        pass
    results = [
        result
        for index, task in enumerate(tasks)
        for result in done.get(index) or task.unfinished("interrupted before it finished", PASSED)
    ]
    return Report(command, results, settings, complete=len(done) == len(tasks))


def _perform(index: int, task: Task) -> tuple[int, list[Result]]:
    start = time.perf_counter()
    try:
        # More BLAS threads would round differently from one setting to the next.
        with threadpool_limits(1):
            answer = task.work()
    except Exception as error:
        answer = task.unfinished("the harness raised " + describe_error(error, frames=3))
    results = answer if isinstance(answer, list) else [answer]
    seconds = (time.perf_counter() - start) / len(results)
    return index, [replace(result, seconds=seconds) for result in results]


def _in_processes(tasks: Sequence[Task], jobs: int) -> _Finished:
    from concurrent.futures.process import BrokenProcessPool

    from joblib import Parallel, delayed

    waiting = dict(enumerate(tasks))

    def attempt(indices: list[int]) -> Iterator[tuple[int, list[Result]]]:
        pool = Parallel(jobs, backend="loky", batch_size=1, return_as="generator_unordered")
        try:
            for index, results in pool(delayed(_perform)(i, tasks[i]) for i in indices):
                del waiting[index]
                yield index, results
        except BrokenProcessPool:
            return

    # A dead worker takes the pool with it. Try once more together, then singly to find the cause.
    for _ in range(2):
        yield from attempt(list(waiting))
    for index in list(waiting):
        yield from attempt([index])
    for index, task in waiting.items():
        yield index, task.unfinished("its worker process died, on each of three tries")


def _on_cluster(tasks: Sequence[Task], address: str) -> _Finished:
    try:
        from distributed import Client, wait
    except ImportError:
        raise InputError("scheduler", "needs Dask: install prequent with its dask extra") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError("scheduler", f"cannot connect to {address}: {error}") from None
    with client, client.as_current():
        waiting = {client.submit(_perform, i, task, pure=False): i for i, task in enumerate(tasks)}
        staffed = time.monotonic()
        while waiting and time.monotonic() - staffed < _WORKERLESS_SECONDS:
            # A timeout, or a lost scheduler, whose futures are then cancelled.
            with suppress(Exception):
                wait(list(waiting), timeout=1, return_when="FIRST_COMPLETED")
            for future in [future for future in waiting if future.done()]:
                index = waiting.pop(future)
                try:
                    answer = future.result()
                except Exception as error:  # Dask has already retried a task whose worker died.
                    answer = index, tasks[index].unfinished(f"the cluster failed: {error}")
                yield answer
            if client.status == "running" and client.nthreads():
                staffed = time.monotonic()
        for index in waiting.values():
            yield index, tasks[index].unfinished("the cluster has no workers")
