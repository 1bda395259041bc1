"""Supervised worker processes. An exit, a crash or a hang ends one piece of work, and no more.

A pool from a library cannot say which work a dead worker held, or end one worker alone.
"""

import faulthandler
import multiprocessing
import os
import pickle
import re
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle

from prequent_reference.models.validation import InputError

from .errors import describe_error, trail
from .journal import Journal, Stopwatch, keeping
from .task import Author, Stop, Task

_TRIES = 3
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')


class Job(NamedTuple):
    """`retried` is whether to try again when the user's own call ended the process."""

    work: Callable[[], Any]
    retried: bool = True

    @classmethod
    def of(cls, task: Task) -> "Job":
        # A learner that crashes only now and then is still at fault.
        return cls(task.perform, retried=task.author is not Author.LEARNER)


class Workers:
    """Processes that start when they are first needed, and end when this is closed.

    A forked worker starts at once, but is safe only while no code of the user's has run here.
    """

    def __init__(self, fork: bool = False) -> None:
        self._fork, self._idle = fork and sys.platform == "linux", list[_Worker]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().close(patience=1.0)

    def run(
        self, jobs: Sequence[Job], most: int, timeout: float | None
    ) -> Generator[tuple[int, Any], None, None]:
        """Each job's place, and its answer or a `Stop`, as they finish."""
        waiting, tries = list(range(len(jobs))), [0] * len(jobs)
        busy: dict[_Worker, int] = {}
        try:
            while waiting or busy:
                while waiting and len(busy) < most:
                    message = _pickled(jobs[waiting[0]].work)
                    worker = self._idle.pop() if self._idle else _Worker(self._fork)
                    busy[worker] = waiting.pop(0)
                    worker.begin(message, timeout)
                wait([worker.pipe for worker in busy], Stopwatch.TICK)
                for worker in [worker for worker in busy if worker.has_finished()]:
                    answer, place = worker.answer(), busy.pop(worker)
                    tries[place] += 1
                    if not isinstance(answer, Stop):
                        self._idle.append(worker)
                    elif tries[place] < _TRIES and worker.may_differ(answer, jobs[place].retried):
                        waiting.insert(0, place)
                        continue
                    if isinstance(answer, BaseException):
                        raise answer
                    yield place, answer
        finally:
            for worker in busy:
                worker.close()


def _pickled(work: Callable[[], Any]) -> bytes:
    try:
        return bytes(cloudpickle.dumps(work))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError("jobs", f"the work cannot be sent to another process: {error}") from None


class _Worker:
    def __init__(self, fork: bool) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="prequent-")
        self._folder = Path(self._scratch.name)
        self._journal, self._hung = Journal(self._folder), False
        self.pipe, theirs = multiprocessing.Pipe()
        arguments = theirs, self._folder, os.getpid()
        self._process = _context(fork).Process(target=_serve, args=arguments)
        self._process.start()
        theirs.close()

    def begin(self, message: bytes, timeout: float | None) -> None:
        self._journal.begin_case(None)
        self._stopwatch, self._looked = Stopwatch(self._journal, timeout), time.monotonic()
        with suppress(OSError):  # It has died, which the next look will show.
            self.pipe.send_bytes(message)

    def has_finished(self) -> bool:
        if time.monotonic() - self._looked >= Stopwatch.TICK:
            self._looked = time.monotonic()
            self._stopwatch.tick()
        self._hung = self._stopwatch.overdue
        return self.pipe.poll() or self._hung or not self._process.is_alive()

    def answer(self) -> Any:
        """Its answer; or else why there is none, and then the worker is closed."""
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                return self.pipe.recv()
        if self._hung:
            os.kill(self._process.pid, signal.SIGUSR2)  # It writes down where it is, and dies.
        self._process.join(1.0)
        how = self._stopwatch.complaint if self._hung else _manner(self._process.exitcode)
        stop = Stop.read(self._journal, "\n".join([how, *self._places()]))
        self.close()
        return stop

    def may_differ(self, stop: Stop, retried: bool) -> bool:
        """Whether another try is in order. A kill from outside says nothing about the code."""
        killed = self._process.exitcode in (-signal.SIGKILL, -signal.SIGTERM)
        return not self._hung and (retried or killed or not stop.call)

    def close(self, patience: float = 0.0) -> None:
        if patience:
            with suppress(OSError):
                self.pipe.send_bytes(b"")
            self._process.join(patience)
        with suppress(ProcessLookupError, PermissionError):  # With all that it started.
            os.killpg(self._process.pid, signal.SIGKILL)
        if self._process.is_alive():  # It had not yet made its group.
            os.kill(self._process.pid, signal.SIGKILL)
        self._process.join()
        self.pipe.close()
        self._scratch.cleanup()

    def _places(self) -> list[str]:
        dump = self._folder / "stack"
        found = _FRAME.findall(dump.read_text(errors="replace") if dump.exists() else "")
        # The outermost frames are the supervisor's own, from before the fork.
        names = [name for _, _, name in found]
        inner = found[: names.index("_serve")] if "_serve" in names else found
        return trail([traceback.FrameSummary(f, int(line), name) for f, line, name in inner[::-1]])


def _context(fork: bool) -> Any:
    if fork:
        return multiprocessing.get_context("fork")
    # Unlike the standard "spawn", this does not run the user's main script again.
    from joblib.externals.loky.backend import get_context

    return get_context("loky")


def _manner(code: int | None) -> str:
    if code is None or code >= 0:
        return f"ended the process with exit code {code}"
    return f"ended the process with signal {-code}, {signal.strsignal(-code)}"


def _serve(pipe: Connection, folder: Path, supervisor: int) -> None:
    os.setpgid(0, 0)  # Ctrl-C then reaches the supervisor alone, which ends the whole group.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=(supervisor,), daemon=True).start()
    with (folder / "stack").open("w") as stack, keeping(Journal(folder)):
        faulthandler.enable(stack, all_threads=False)
        faulthandler.register(signal.SIGUSR2, stack, all_threads=False, chain=True)
        with suppress(EOFError):
            while message := pipe.recv_bytes():
                answer = _answer_to(message)
                for stream in (sys.stdout, sys.stderr):
                    with suppress(OSError, ValueError):
                        stream.flush()
                pipe.send(answer)


def _answer_to(message: bytes) -> Any:
    try:
        return pickle.loads(message)()
    except (InputError, KeyboardInterrupt) as error:
        return error
    except Exception as error:
        return RuntimeError(f"a worker raised {describe_error(error)}")


def _end_with(supervisor: int) -> None:
    """A supervisor that is killed outright cannot end its workers."""
    while os.getppid() == supervisor:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)
