"""The user's code cannot end or stall a run, and a signal leaves a report and no worker."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import prequent as pq

COMMAND = [sys.executable, "-m", "prequent"]


def results():
    report = json.loads(Path("a.json").read_text())
    assert not report["ok"]
    return {result["id"]: result for result in report["results"]}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Exits", "round 1: update ended the process with exit code 0"),
        ("ExitsInC", "round 1: update ended the process with exit code 0"),
        ("Segfaults", "Segmentation fault\n  at learners.py:"),
        ("Sleeps", "update did not return within the timeout of 1 s\n  at learners.py:"),
        ("HoldsTheLock", "update did not return within the timeout of 1 s"),
    ],
)
def test_a_learner_that_ends_or_stalls_its_process(command, learners, name, message):
    flags = ["--model", "ridge", "--timeout", "1" if "timeout" in message else "60"]
    done = command("check", f"learners.py:{name}", *flags, "--json", "a.json")
    agreement = results()["agreement"]
    assert (done.returncode, agreement["verdict"]) == (1, "violated")
    assert message in agreement["detail"]
    assert agreement["case"]["arguments"]["ys"] == [1.0]
    assert command("replay", agreement["saved"], *flags[2:]).returncode == 1
    assert command("cost", f"learners.py:{name}", *flags, "--json", "a.json").returncode == 2
    assert "round 1: predict or update, under Ridge(" in results()["time_in_t"]["detail"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_other_checks_outlive_a_crash_in_one(command, learners, jobs):
    flags = ["--model", "ridge", "--cases", 20, "--jobs", jobs, "--json", "a.json"]
    done = command("check", "learners.py:ExitsInPosterior", *flags)
    verdicts = {name: result["verdict"] for name, result in results().items()}
    assert verdicts["posterior_valid"] == verdicts["posterior_distance"] == "violated"
    assert verdicts["agreement"] == verdicts["finite_when_quiet"] == "holds"
    assert done.stdout.count("ended the process") == 1


def test_an_error_is_told_once_at_the_users_line(cli, learners):
    done = cli("check", "learners.py:Typo", "--model", "ridge")
    assert done.returncode == 1
    assert done.stdout.count("AttributeError") == 1
    assert "in __init__: self.noise = model.noise_variance" in done.stdout
    assert "1 violated, 18 skipped" in done.stdout


def test_a_crash_in_a_library_shows_each_librarys_frame(learners, no_shrinking):
    report = pq.check(learners.FailsInALibrary, "ridge")
    assert len(report.failures) > 5, str(report)
    assert str(report).count("raised ValueError") == 1
    for place in ("learners.py", "scipy/linalg", "numpy/"):
        assert place in report["agreement"].detail


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ("examples=[{}], sides=lambda: sys.exit()", "SystemExit"),
        ("examples=[{}], sides=lambda: os._exit(0)", "sides ended the process"),
        ("examples=[{}], sides=lambda: (time.sleep(1e6) for _ in 'a')", "sides did not return"),
        ("cases={'n': st.just(0).map(os._exit)}, sides=abs", "the strategy ended the process"),
        ("cases={'n': st.just(0).map(sys.exit)}, sides=abs", "SystemExit"),
    ],
)
def test_a_claim_that_ends_or_stalls_its_process(command, claim, message):
    Path("claims.py").write_text(
        "import os, sys, time, prequent as pq\nfrom hypothesis import strategies as st\n"
        f"quits = pq.Claim(id='quits', {claim})\n"
        "false = pq.Claim(id='false', examples=[{}], sides=lambda: (2, 1))\n"
    )
    timeout = 2 if "return" in message else 60
    assert command("audit", "claims.py", "--timeout", timeout, "--json", "a.json").returncode == 2
    assert message in results()["quits"]["detail"]
    assert results()["false"]["verdict"] == "violated"


@pytest.mark.parametrize("words", ["audit bad.py", "check bad.py:A --model ridge"])
def test_a_file_that_exits_as_it_loads(command, words):
    Path("bad.py").write_text("import os\nos._exit(0)\n")
    assert command(*words.split(), "--json", "a.json").returncode == 2
    assert "loading it ended the process" in results()["load"]["detail"]


@pytest.mark.parametrize(("name", "message"), [("Exits", "exit code 0"), ("Sleeps", "timeout")])
def test_in_this_process_too(learners, name, message):
    result = pq.check(getattr(learners, name), "ridge", timeout=1)["agreement"]
    assert (result.verdict, result.case["arguments"]["ys"]) == ("violated", [1.0])
    assert message in result.detail
    assert "learners.py" in result.detail


def test_the_timeout_is_for_one_call_and_not_for_the_check(learners):
    class Steady(learners.Ridge):
        def update(self, x, y):
            time.sleep(0.02)
            super().update(x, y)

    assert pq.check(Steady, "ridge", pattern="agreement", timeout=2, cases=0).ok


def start(*words):
    def hear_ctrl_c():  # A shell's background job ignores it, and children inherit that.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, words)], preexec_fn=hear_ctrl_c, **pipes)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_the_command(learners, number):
    Path("a.json").write_text('{"ok": true}')
    words = ["check", "learners.py:Sleeps", "--model", "ridge", "--jobs", 2, "--json", "a.json"]
    with start(*words) as process:
        process.stderr.readline(), process.stderr.readline()
        workers = psutil.Process(process.pid).children()
        assert len(workers) == 2
        process.send_signal(number)
        process.stderr.read()  # It ends when the last worker has.
    if number != signal.SIGKILL:
        report = json.loads(Path("a.json").read_text())
        assert (process.returncode, report["ok"], report["complete"]) == (3, False, False)
        assert not any(worker.is_running() for worker in workers)


def test_ctrl_c_in_price_replaces_an_older_report():
    Path("a.json").write_text('{"ok": true}')
    os.mkfifo("data.csv")
    words = ["price", "data.csv", "--model", "gp", "--x", "x", "--y", "y", "--json", "a.json"]
    with start(*words) as process, Path("data.csv").open("w"):
        process.send_signal(signal.SIGINT)
        process.wait()
    report = json.loads(Path("a.json").read_text())
    assert (process.returncode, report["ok"], report["complete"]) == (3, False, False)
