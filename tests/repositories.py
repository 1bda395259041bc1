"""A small git repository, whose learner counts its own work."""

import json
import shutil
import subprocess
from pathlib import Path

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


def install(source=None, package="lib"):
    """As `pip install` leaves it, with a record of where it came from."""
    site = Path("../site-packages").resolve()
    if source:
        shutil.copytree(source, site / package)
    files = "".join(f"{file.relative_to(site)},,\n" for file in site.rglob("*.py"))
    write(site / "lib-1.dist-info/RECORD", files)
    write(site / "lib-1.dist-info/METADATA", "Name: lib\nVersion: 1\n")
    write(site / "lib-1.dist-info/direct_url.json", json.dumps({"url": Path.cwd().as_uri()}))
    return site
