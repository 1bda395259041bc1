"""Two versions of a learner. Nothing here is timed: a clock counts the work that each reports."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import spec_from_file_location
from pathlib import Path

import numpy as np
import pytest

import prequent as pq
from prequent.measure.cost import timing
from prequent.measure.cost.against import comparing, survey
from prequent.measure.cost.against.findings import Limit

LIBRARY = """
import sys
PRICE, BATCH, MEAN = {price}, {batch}, {mean}
def work(price):
    sys.work = getattr(sys, "work", 0.0) + 1e-3 * price
class Inner:
    def __init__(self):
        self.kept = []
    def learn(self):
        work(PRICE)
        {also}
    def learn_many(self, count):
        work(BATCH * count)
"""
ADAPTER = """
import prequent as pq
from lib import core
class Learner:
    def __init__(self, model):
        self.inner = core.Inner()
    def predict(self, x):
        return pq.Normal(mean=core.MEAN, var=1.0)
    def update(self, x, y):
        self.inner.learn()
    def update_many(self, xs, ys):
        self.inner.learn_many(len(ys))
"""


def git(*arguments, folder="."):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    options = {"cwd": folder, "check": True, "capture_output": True, "text": True}
    return subprocess.run(["git", *who, *arguments], **options).stdout


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def library(folder="lib", price=1, batch=1, mean=0.0, also="pass"):
    write(f"{folder}/__init__.py")
    write(f"{folder}/core.py", LIBRARY.format(price=price, batch=batch, mean=mean, also=also))


def commit(folder="."):
    git("init", "-q", "-b", "main", folder=folder)
    git("add", "-A", folder=folder)
    git("commit", "-qm", "A commit", folder=folder)


@pytest.fixture(autouse=True)
def _repository(tmp_path, monkeypatch):
    (tmp_path / "repository").mkdir()
    monkeypatch.chdir(tmp_path / "repository")
    monkeypatch.setattr(timing, "clock", lambda: getattr(sys, "work", 0.0))
    monkeypatch.setattr(timing, "elapsed", lambda: timing.clock() + getattr(sys, "waited", 0.0))
    monkeypatch.setattr(timing, "tick", lambda: 0.0)
    write("adapter.py", ADAPTER)


@pytest.fixture
def against(cli, request, monkeypatch):
    if "several_starts" not in request.fixturenames:  # This clock has no noise to average out.
        monkeypatch.setattr(comparing, "_FEWEST_STARTS", 1)
        monkeypatch.setattr(comparing, "_PAIRS", 8)

    def run(*flags, revision="HEAD", learner="adapter.py:Learner"):
        done = cli("cost", learner, "--model", "ridge", "--against", revision, *flags)
        done.text = done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def several_starts():
    """As many pairs of processes as a user gets."""


def everything(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_slow_commit_fails_and_the_repository_is_untouched(
    against, several_starts, tmp_path, monkeypatch
):
    library()
    write(".gitattributes", "lib/core.py export-ignore\n")
    commit()
    write(".git/hooks/post-index-change", "#!/bin/sh\ntouch hooked\n")
    Path(".git/hooks/post-index-change").chmod(0o755)
    library(price=1.5, batch=0.5, mean=0.1)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    before, done = everything("."), against()
    assert done.returncode == 1, done.text
    assert "1.50 times the time (1.50 to 1.50, 99% interval)" in done.stdout
    assert "update_many: 2.00 times as fast" in done.stdout
    assert "predictions differ, from round 1" in done.stdout
    assert "have changed: lib/core.py." in done.stdout
    assert (everything(".") == before, list(scratch.iterdir())) == (True, [])
    assert against("--slowdown", 1.6).returncode == 0


def test_the_same_code_passes(against):
    library()
    commit()
    done = against("--json", "../report.json", "--html", "../report.html")
    assert done.returncode == 0, done.text
    assert "the same predictions" in done.stdout
    assert "have changed: none." in done.stdout


@pytest.mark.parametrize(
    ("change", "failing"),
    [({"batch": 2}, "update_many"), ({"also": "self.kept.append(bytes(2000))"}, "memory")],
)
def test_batches_and_memory_are_judged_too(against, change, failing):
    library()
    commit()
    library(**change)
    done = against()
    assert (done.returncode, done.stdout.count("VIOLATED")) == (1, 1)
    assert f"VIOLATED  {failing}" in done.stdout


COUNT = "self.n = getattr(self, 'n', 0) + 1; "


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("work(10 * (self.n % 300 == 0))", "work(500 * (self.n % 300 == 0))", 1),
        ("work(100 * (self.n % 100 == 0))", "work(100 * (self.n % 100 == 3))", 0),
        ("work(2000 * (self.n % 1200 == 0))", "work(2000 * (self.n % 1200 == 3))", 3),
        ("work(100 * (self.n % 100 == 3))", "work(100 * (self.n % 20 == 3))", 1),
        ("work(900 * (self.n == 1))", "work(900 * (self.n == 1) + 1)", 1),
        ("pass", "work(900 * (self.n == 1))", 0),
        ("pass", "sys.waited = getattr(sys, 'waited', 0) + 0.1 * (self.n % 100 == 0)", 1),
    ],
    ids=["dearer", "moved", "too rare", "oftener", "behind a set-up", "set-up put off", "waiting"],
)
def test_work_that_comes_now_and_then(against, before, after, code):
    library(also=COUNT + before)
    commit()
    library(also=COUNT + after)
    done = against("-k", "round")
    assert done.returncode == code, done.text


def test_rounds_reaches_a_slowdown_that_begins_later(against):
    library()
    commit()
    library(also=COUNT + "work(self.n > 2000)")
    assert [against("-k", "round", *more).returncode for more in ([], ["--rounds", 4000])] == [0, 1]


def test_a_cache_in_the_module_never_sees_a_row_twice(against):
    def cached(price):
        text = ADAPTER.replace("self.inner.learn()", "features(tuple(x))")
        return f"{text}\nfeatures = __import__('functools').cache(lambda x: core.work({price}))"

    library()
    write("adapter.py", cached(1))
    commit()
    write("adapter.py", cached(5))
    assert "5.00 times the time" in against("-k", "round").text


def test_memory_that_varies_from_run_to_run_is_no_violation():
    new, old = [(10**5, 10**5), (10**6, 10**6)], [(10**5, 10**5), (2 * 10**5, 10**6)]
    assert Limit("main", 1.2).of_memory(new, old, 100).verdict == "undecided"
    assert Limit("main", 1.2).of_memory(new[1:], old, 100).verdict == "violated"


def test_a_loss_may_be_a_numpy_number(against):
    library()
    scoring = ADAPTER.replace("predict(self, x)", "loss(self, x, y)")
    write("adapter.py", re.sub(r"pq\.Normal.*", "__import__('numpy').log(2 + y * y)", scoring))
    commit()
    done = against("-k", "round")
    assert (done.returncode, "the same predictions" in done.text) == (0, True), done.text


def test_a_file_that_starts_the_comparison_when_loaded_is_refused(against):
    library()
    write("adapter.py", f"{ADAPTER}\npq.cost('adapter.py:Learner', 'ridge', against='HEAD')")
    commit()
    done = against()
    assert (done.returncode, 'if __name__ == "__main__"' in done.text) == (2, True), done.text


def test_old_code_that_runs_in_a_thread_counts(against):
    library()
    commit()
    threaded = "(t := __import__('threading').Thread(target=self.inner.learn)).start(); t.join()"
    write("new.py", re.sub(r"self\.inner\.learn.*", threaded, ADAPTER))
    done = against("-k", "round", learner="new.py:Learner")
    assert done.returncode == 0, done.text


def test_another_project_does_not_displace_an_installed_package(against):
    library()
    write("docs/plugin/pyproject.toml", 'name = "plugin"')
    write("docs/plugin/tabulate.py", "raise ImportError('the wrong one')")
    write("../site-packages/tabulate.py")
    path = str(Path("../site-packages").resolve())
    write("adapter.py", f"import sys\nsys.path.append({path!r})\nimport tabulate\n{ADAPTER}")
    commit()
    assert against("-k", "round").returncode == 0


class MappingFinder:
    """As setuptools and scikit-build make for an editable install."""

    def find_spec(self, name, path=None, target=None):
        files = {"lib": "__init__.py", "lib.core": "core.py"}
        file = name in files and Path("odd/place/lib", files[name]).resolve()
        return spec_from_file_location(name, file) if file else None


def by_path(monkeypatch):
    monkeypatch.syspath_prepend(Path("src").resolve())


def by_finder(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", [MappingFinder(), *sys.meta_path])


def by_a_copy(monkeypatch):
    library("../site-packages/lib")
    monkeypatch.syspath_prepend(Path("../site-packages").resolve())


def by_the_adapter(_):
    write(
        "adapter.py", f"import sys\nsys.path.insert(0, {str(Path('src').resolve())!r})\n{ADAPTER}"
    )


@pytest.mark.parametrize(
    ("old", "new", "make_importable"),
    [
        ("src/lib", "src/lib", by_path),
        ("src/lib", "src/lib", by_a_copy),
        ("src/lib", "src/lib", by_the_adapter),
        ("src/lib", "src/lib", lambda _: None),
        ("odd/place/lib", "odd/place/lib", by_finder),
        ("lib", "src/lib", by_path),
    ],
)
def test_each_side_imports_its_own_code(against, monkeypatch, old, new, make_importable):
    library(old)
    make_importable(monkeypatch)
    commit()
    git("rm", "-rq", old)
    library(new, price=2)
    assert "2.00 times the time" in against("-k", "round").text


def install(source, package="lib"):
    """As `pip install` leaves it, with a record of where it came from."""
    site = Path("../site-packages").resolve()
    shutil.copytree(source, site / package)
    files = "".join(f"{file.relative_to(site)},,\n" for file in site.rglob("*.py"))
    write(site / "lib-1.dist-info/RECORD", files)
    write(site / "lib-1.dist-info/METADATA", "Name: lib\nVersion: 1\n")
    write(site / "lib-1.dist-info/direct_url.json", json.dumps({"url": Path.cwd().as_uri()}))
    return site


@pytest.mark.parametrize("old", ["libs/core", "before"])
def test_an_installed_project_of_a_monorepo_is_taken_from_each_tree(against, monkeypatch, old):
    library(f"{old}/src/lib")
    write(f"{old}/pyproject.toml", '[project]\nname = "Lib"')
    commit()
    git("rm", "-rq", old)
    library("libs/core/src/lib", price=2)
    write("libs/core/pyproject.toml", '[project]\nname = "Lib"')
    monkeypatch.syspath_prepend(install("libs/core/src/lib"))
    assert "2.00 times the time" in against("-k", "round").text


def test_so_is_an_installed_part_of_a_namespace(against, monkeypatch):
    write("adapter.py", ADAPTER.replace("from lib", "import acme.other\nfrom acme.lib"))
    library("src/acme/lib")
    commit()
    library("src/acme/lib", price=2)
    monkeypatch.syspath_prepend(install("src/acme/lib", "acme/lib"))
    write("../site-packages/acme/other.py")
    assert "2.00 times the time" in against("-k", "round").text


def test_an_installed_copy_whose_source_is_not_found_is_refused(against, monkeypatch):
    library("odd/name")
    commit()
    library("odd/name", price=2)
    monkeypatch.syspath_prepend(install("odd/name"))
    done = against()
    assert (done.returncode, "pip install -e" in done.text) == (2, True), done.text


def test_an_editable_install_may_rename_a_folder(against, monkeypatch):
    class Renaming:
        def find_spec(self, name, path=None, target=None):
            file = Path("code/__init__.py").resolve()
            return spec_from_file_location(name, file) if name == "lib" else None

    library("code")
    commit()
    library("code", price=2)
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Renaming()])
    assert "2.00 times the time" in against("-k", "round").text


def whole_learner(price, name="Learner"):
    """It does the work of a round itself, and takes only a helper from the library."""
    text = ADAPTER.replace("self.inner.learn()", f"core.work({price})")
    return text.replace("class Learner", f"class {name}")


@pytest.mark.parametrize("moved", ["tools/adapter.py", "renamed.py"])
def test_a_learner_whose_file_was_moved_is_found(against, moved):
    library()
    write("adapter.py", whole_learner(1))
    commit()
    git("rm", "-q", "adapter.py")
    write(moved, whole_learner(2))
    assert "2.00 times the time" in against("-k", "round", learner=f"{moved}:Learner").text


@pytest.mark.parametrize(
    ("learner", "cause"),
    [("adapter.py:Online", "may have been renamed"), ("lib/new.py:Online", "part of a package")],
)
def test_what_may_be_the_learner_itself_is_not_shared(against, learner, cause):
    library()
    write("adapter.py", whole_learner(1))
    commit()
    write(learner.split(":")[0], whole_learner(2, "Online"))
    done = against(learner=learner)
    assert (done.returncode, cause in done.text) == (2, True), done.text


def test_a_new_learner_that_is_only_set_up_by_old_code_is_refused(against):
    library()
    commit()
    own = "__import__('sys').work = getattr(__import__('sys'), 'work', 0) + 1e-3"
    write("new.py", re.sub(r"self\.inner\.learn.*", own, ADAPTER))
    done = against(learner="new.py:Learner")
    assert (done.returncode, "both sides would be the same" in done.text) == (2, True), done.text


def test_old_code_under_numba_counts_as_having_run(against):
    library()
    write("lib/core.py", "import numba\nMEAN, Inner = 0.0, list\nstep = numba.njit(lambda: 0)")
    commit()
    own = "core.step(); __import__('sys').work = getattr(__import__('sys'), 'work', 0) + 1e-3"
    write("new.py", re.sub(r"self\.inner\.learn.*", own, ADAPTER))
    done = against("-k", "memory", learner="new.py:Learner")
    assert done.returncode == 0, done.text


def test_a_model_of_the_repository_is_taken_from_the_revision_too(cli, project):
    def model(price):
        source = (project / "examples" / "waits.py").read_text()
        return f"{source}\nfrom lib import core\nWaits.step = lambda self: core.work({price})\n"

    library()
    learner = ADAPTER.replace("core.Inner()", "model").replace("inner.learn()", "inner.step()")
    write("adapter.py", learner.partition("    def update_many")[0])
    write("model.py", model(1))
    commit()
    write("model.py", model(2))
    flags = ["--model", "model.py:Waits", "--against", "HEAD", "-k", "round"]
    assert "2.00 times the time" in cli("cost", "adapter.py:Learner", *flags).stdout


def test_a_module_that_a_build_writes_is_named(against):
    library()
    write("lib/__init__.py", "from . import _made")
    commit()
    write("lib/_made.py")
    done = against()
    assert (done.returncode, "If a build writes it" in done.text) == (2, True), done.text


def test_a_namespace_package_and_a_module_address(against, monkeypatch):
    library("src/lib")
    Path("src/lib/__init__.py").unlink()
    Path("adapter.py").rename("src/lib/adapter.py")
    commit()
    write("src/lib/core.py", LIBRARY.format(price=2, batch=1, mean=0, also=""))
    by_path(monkeypatch)
    assert "2.00 times the time" in against("-k", "round", learner="lib.adapter:Learner").text


def test_a_submodule_is_taken_at_its_old_commit(against):
    library("lib")
    commit("lib")
    commit()
    library("lib", price=2)
    assert "2.00 times the time" in against("-k", "round").text


def test_a_generated_version_file_is_no_obstacle(against):
    library()
    write("lib/__init__.py", "from ._version import version")
    commit()
    write("lib/_version.py", "version = 1")
    assert against().returncode == 0


@pytest.mark.parametrize("old_adapter", [None, "Other = 1"])
def test_an_adapter_that_is_new_runs_on_the_old_library(against, old_adapter):
    library()
    Path("adapter.py").unlink()
    if old_adapter:
        write("adapter.py", old_adapter)
    commit()
    write("adapter.py", ADAPTER)
    library(price=2)
    done = against()
    assert (done.returncode, "both sides used the working tree's adapter" in done.text) == (1, True)


def test_a_learner_that_is_wholly_new_is_refused(against):
    Path("adapter.py").write_text("")
    commit()
    write(
        "new.py",
        LIBRARY.format(price=1, batch=1, mean=0, also="")
        + ADAPTER.replace("core.", "").replace("from lib import core", ""),
    )
    done = against(learner="new.py:Learner")
    assert (done.returncode, "both sides would be the same" in done.text) == (2, True)
    library()
    write("adapter.py", ADAPTER)
    assert "'lib' is not in the old revision" in against().text


def test_a_compiled_extension_is_refused(against):
    """Without it the old side would fall back to Python, and look slower than it was."""
    import _bisect

    source = getattr(_bisect, "__file__", None) or np.random.mtrand.__file__
    library()
    write(
        "lib/__init__.py",
        "import ctypes, os\nif os.path.exists(so := __path__[0] + '/fast.so'): ctypes.CDLL(so)",
    )
    commit()
    Path("lib/fast.so").write_bytes(Path(source).read_bytes())
    done = against()
    assert (done.returncode, "lib/fast.so, which was built" in done.text) == (2, True)


@pytest.mark.parametrize("importing", ["", "from . import _fast"])
def test_an_installed_copy_with_an_extension_is_refused(against, monkeypatch, importing):
    library("src/lib")
    write("src/lib/__init__.py", importing)
    commit()
    by_a_copy(monkeypatch)
    write("../site-packages/lib/_fast.so")
    assert "_fast.so, which was built" in against().text


@pytest.mark.parametrize(
    "reading",
    [
        "work(float(open('price').read()))",
        "work(__import__('runpy').run_path('price.py')['p'])",
        "__import__('sqlite3').connect('price').close()",
    ],
)
def test_a_changed_file_that_the_old_code_reads_from_the_working_tree_is_refused(against, reading):
    library(also=reading)
    write("price", "1"), write("price.py", "p = 1")
    commit()
    write("price", "2"), write("price.py", "p = 2")
    done = against()
    assert (done.returncode, "the old code reads price" in done.text) == (2, True)


def test_old_code_that_fails_is_named(against):
    library(also="1 / 0")
    commit()
    library()
    done = against()
    assert done.returncode == 2
    assert "at HEAD: the learner could not be run. ZeroDivisionError" in done.text
    assert "at lib/core.py:" in done.text


def test_revisions_that_are_not_there(against, monkeypatch):
    assert "needs a git working tree" in against().text
    library()
    commit()
    library(price=2)
    commit()
    git("branch", "other")
    for revision in ("nonesuch", "HEAD~5", "HEAD:lib", "HEAD~1..HEAD", ""):
        done = against(revision=revision)
        assert (done.returncode, "is not a commit" in done.text) == (2, True), done.text
    git("clone", "-q", Path.cwd().as_uri(), "../full")
    git("clone", "-q", "--depth=1", Path.cwd().as_uri(), "../shallow")
    monkeypatch.chdir("../full")
    assert "did you mean origin/other?" in against(revision="other").text
    assert against(revision="HEAD~1").returncode == 1
    monkeypatch.chdir("../shallow")
    assert "git fetch --unshallow" in against(revision="HEAD~1").text


@pytest.mark.parametrize(
    "flags", [["--slowdown", 0.9], ["--slowdown", "nan"], ["--time-order", 1], ["--rounds", 0]]
)
def test_bad_requests(against, flags):
    assert against(*flags).returncode == 2


@pytest.mark.parametrize("model", ["gibbs", "varying-state-space"])
def test_models_with_fields_of_every_kind_reach_both_sides(cli, model):
    library()
    write("adapter.py", ADAPTER + "    def loss(self, x, y):\n        return 1.0\n")
    commit()
    flags = ["--model", model, "--against", "HEAD", "-k", "memory", "--rounds", 20]
    assert cli("cost", "adapter.py:Learner", *flags).returncode == 0


def test_from_python_the_old_side_is_fresh_though_the_library_is_imported(monkeypatch):
    library()
    commit()
    library(also="self.kept.append(bytes(2000))")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(comparing, "_FEWEST_STARTS", 1)
    monkeypatch.setattr(survey, "MOST_ROUNDS", 256)
    try:
        learner = __import__("adapter").Learner
        report = pq.cost(learner, "ridge", against="HEAD", pattern="memory")
    finally:
        for name in ("adapter", "lib", "lib.core"):
            sys.modules.pop(name, None)
    assert report["memory"].verdict == "violated"
    with pytest.raises(pq.InputError, match="by name"):
        pq.cost(lambda model: None, "ridge", against="HEAD")


def test_ctrl_c_leaves_nothing_behind(tmp_path):
    started = tmp_path / "started"
    library(
        also=f"import os, time; open({str(started)!r}, 'w').write(str(os.getpid())); time.sleep(60)"
    )
    commit()
    (scratch := tmp_path / "scratch").mkdir()
    words = [sys.executable, "-m", "prequent", "cost", "adapter.py:Learner", "--model", "ridge"]
    options = {
        "env": os.environ | {"TMPDIR": str(scratch)},
        # A shell's background job ignores Ctrl-C, and children inherit that.
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    }
    with subprocess.Popen([*words, "--against", "HEAD"], **options) as run:
        while run.poll() is None and not (started.exists() and started.read_text()):
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
    assert (run.returncode, list(scratch.iterdir()), git("status", "--porcelain")) == (3, [], "")
    with pytest.raises(ProcessLookupError):
        os.kill(int(started.read_text()), 0)


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ([1.0] * 12, "holds"),
        ([1.5] * 12, "violated"),
        ([1.0] * 11 + [5], "holds"),
        ([1.5] * 11 + [1], "violated"),
        ([1.1, 1.3] * 6, "undecided"),
        ([1.5] * 7, "undecided"),
        ([0.0] * 12, "undecided"),
    ],
)
def test_a_slowdown_must_be_shown(ratios, verdict):
    pairs = [(ratio, 1.0) for ratio in ratios]
    assert (
        Limit("main", 1.2).of_times("time_a_round", pairs, survey.Block(100, 100, False)).verdict
        == verdict
    )
