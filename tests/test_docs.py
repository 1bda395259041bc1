"""Run the examples in the README and the manual.

A Python block that begins with a file name is saved under it; any other is run. In a console block
each `$` line is run, and must exit with 0 unless its comment says otherwise. Lines of output below
it must appear, up to their digits. A command marked as timed may exit with any verdict.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import prequent as pq
from prequent.families import Choice
from prequent.families.common.family import FAMILIES
from prequent.gate.checks import CHECKS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])


def without_digits(text):
    return re.sub(r"[\d.e+-]*\d", "0", " ".join(text.split()))


def run_console(block):
    variables = ""
    for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
        if re.match(r"\w+=", line):
            variables += line + "; "
            continue
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            variables + line,
            shell=True,
            capture_output=True,
            text=True,
            env=os.environ | {"PATH": path},
            check=False,
        )
        code = re.search(r"# exits (\d)", line)
        allowed = (0, 1, 3) if "# timed" in line else (int(code[1]) if code else 0,)
        assert done.returncode in allowed, (line, done.stdout, done.stderr)
        assert without_digits(shown) in without_digits(done.stdout), done.stdout


@each_page
def test_examples(page):
    for name in ("examples", "verify"):
        Path(name).symlink_to(ROOT / name)
    for language, block in re.findall(
        r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    ):
        if language == "python" and (name := re.match(r"# (\w+\.py)\n", block)):
            Path(name[1]).write_text(block)
        elif language == "python":
            exec(block, {})
        elif language == "toml":
            Path("model.toml").write_text(block)
            assert Choice.of("model.toml").only_model()
        elif language == "console":
            run_console(block)


@each_page
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]


def test_every_public_name_and_check_is_documented():
    reference, gate = ((ROOT / "docs" / name).read_text() for name in ("reference.md", "gate.md"))
    assert [
        name for name in pq.__all__ if f"`{name}" not in reference or not hasattr(pq, name)
    ] == []
    assert [
        kind for kind in FAMILIES if f"| `{kind.name}` | `{kind.__name__}(" not in reference
    ] == []
    assert [name for name in CHECKS if f"| `{name}` |" not in gate] == []


def test_the_pytest_example():
    words = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "agreement"]
    assert "1 passed" in subprocess.check_output(
        [*words, ROOT / "examples" / "test_my_learner.py"], text=True
    )
