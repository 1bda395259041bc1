"""Run the user's code in this process, where a debugger and coverage can see it.

`os._exit` and a hang in Python are stopped. Only a worker process can survive a crash or a hang
in compiled code.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar
from unittest import mock

from .errors import trail_of
from .journal import Journal, Stopped, Stopwatch, keeping
from .task import Stop

_Answer = TypeVar("_Answer")


def guarded(work: Callable[[], _Answer], timeout: float | None) -> _Answer | Stop:
    journal = Journal()
    try:
        with keeping(journal), _refusing_exit(), _interrupting(Stopwatch(journal, timeout)):
            return work()
    except Stopped as stop:
        return Stop.read(journal, "\n".join([str(stop), *trail_of(stop)]))


@contextmanager
def _refusing_exit() -> Iterator[None]:
    process, real_exit = os.getpid(), os._exit

    def refuse(status: int) -> NoReturn:
        if os.getpid() != process:  # A child of the user's own.
            real_exit(status)
        raise Stopped(f"ended the process with exit code {status}")

    with mock.patch.object(os, "_exit", refuse):
        yield


@contextmanager
def _interrupting(stopwatch: Stopwatch) -> Iterator[None]:
    """Python runs signal handlers on the main thread alone. SIGALRM is left to pytest-timeout."""
    main, finished = threading.main_thread(), threading.Event()
    if stopwatch.timeout is None or threading.current_thread() is not main or os.name != "posix":
        yield
        return

    def interrupt(*_: object) -> None:
        if stopwatch.overdue:
            raise Stopped(stopwatch.complaint)

    def watch() -> None:
        while not finished.wait(stopwatch.TICK):
            stopwatch.tick()
            if stopwatch.overdue:
                signal.pthread_kill(main.ident or 0, signal.SIGUSR2)

    previous, watcher = signal.signal(signal.SIGUSR2, interrupt), threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
        signal.signal(signal.SIGUSR2, previous or signal.SIG_DFL)
