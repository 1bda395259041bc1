"""How often `prequent cost --against` errs, while another process keeps a core busy.

Each run is the whole command, on a copy of examples/repository. The slow version has an idle loop,
whose length is set first, by timing both versions in one process.
"""

import argparse
import json
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from cost_study import load

EXAMPLE = Path(__file__).parent.parent / "examples" / "repository"
SLOWER = """

_learn = Regressor.learn


def _spin(self, x, y):
    _learn(self, x, y)
    for _ in range({spins}):
        pass


Regressor.learn = _spin
"""
TIMING = """
import sys, time, runpy, numpy as np, prequent as pq
learners, model = [], pq.Ridge(dim=8, prior_var=2.0, noise_var=0.5)
for folder in sys.argv[1:]:
    sys.modules.pop("tinyridge", None)
    sys.path.insert(0, folder + "/src")
    learners.append(runpy.run_path(folder + "/adapter.py")["Ridge"](model))
rows = np.random.default_rng(0).normal(size=(500, 8))
def seconds(learner):
    start = time.process_time()
    for x in rows:
        learner.predict(x), learner.update(x, 1.0)
    return time.process_time() - start
print(np.median([seconds(learners[1]) / seconds(learners[0]) for _ in range(100)]))
"""


def repository(folder):
    shutil.copytree(EXAMPLE, folder)
    who = ["-c", "user.name=study", "-c", "user.email=study@example.invalid"]
    for words in (["init", "-q"], ["add", "-A"], [*who, "commit", "-qm", "Start"]):
        subprocess.run(["git", *words], cwd=folder, check=True)
    return folder


def slow_down(same, slow, wanted):
    """Add an idle loop to `learn`, long enough to multiply the time of a round by `wanted`."""
    library, spins = Path("src/tinyridge/__init__.py"), 300
    for _ in range(4):
        (slow / library).write_text((same / library).read_text() + SLOWER.format(spins=spins))
        ratio = float(subprocess.check_output([sys.executable, "-B", "-c", TIMING, same, slow]))
        spins = round(spins * (wanted - 1) / (ratio - 1))
    return ratio


def run(folder, seed):
    words = ["cost", "adapter.py:Ridge", "--model", "model.toml", "--against", "HEAD"]
    report, start = folder.with_suffix(".json"), time.monotonic()
    command = [sys.executable, "-m", "prequent", *words, "--seed", str(seed), "--json", report]
    code = subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode
    rounds = json.loads(report.read_text())["results"][0]
    return code, rounds["verdict"], rounds["measured"], time.monotonic() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--no-load", action="store_true", help="the machine is busy already")
    options = parser.parse_args()
    if not options.no_load:
        multiprocessing.Process(target=load, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        same, slow = (repository(Path(scratch, name)) for name in ("same", "slow"))
        print(f"The slow version takes {slow_down(same, slow, 1.5):.2f} times as long.", flush=True)
        for folder in (same, slow):
            codes, verdicts, ratios, seconds = zip(
                *(run(folder, seed) for seed in range(options.runs)), strict=True
            )
            print(
                f"{folder.name}: exit codes {dict(Counter(codes))}, "
                f"a round {dict(Counter(verdicts))}, "
                f"ratios {min(ratios):.2f} to {max(ratios):.2f}, "
                f"median {np.median(seconds):.1f} s, longest {max(seconds):.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
