"""How often the gate misses a faulty learner, and how often it accuses a right one."""

import argparse
import os
import re
import sys
import time
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from joblib import Parallel, delayed

import prequent as pq

# The zoo is among the tests, where the workers have to find it too.
sys.path.append(os.environ.setdefault("PYTHONPATH", str(Path(__file__).parents[1] / "tests")))
from zoo import FAULTY, RIGHT, Specimen


class Run(NamedTuple):
    exit_code: int
    seconds: float


def run(specimen: Specimen, seed: int, is_right: bool) -> Run:
    """A faulty learner goes through the whole gate only if agreement does not catch it."""
    start = time.process_time()
    for pattern in (None,) if is_right else ("agreement", None):
        options = {"seed": seed, "save_to": None, "pattern": pattern, **specimen.options}
        if (report := pq.check(specimen.make, specimen.model, **options)).exit_code == 1:
            break
    if report.exit_code != (0 if is_right else 1):
        print(f"{specimen.name}, seed {seed}\n{report}", file=sys.stderr, flush=True)
    return Run(report.exit_code, time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["right", "faulty"])
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--seeds", type=int, default=50, help="a model's right learners take turns")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_intermixed_args()

    is_right, by_model = options.kind == "right", dict[str, list[Specimen]]()
    for specimen in RIGHT if is_right else FAULTY:
        if re.search(options.pattern, specimen.name):
            by_model.setdefault(specimen.model.name, []).append(specimen)
    print("| Model | Learners | Runs | Violated | Undecided | Mean seconds | Longest |")
    print("|---|---|---|---|---|---|---|")
    surprises = 0
    for model, specimens in sorted(by_model.items()):
        seeds = range(options.seeds)
        work = (
            zip(cycle(specimens), seeds) if is_right else ((s, k) for s in specimens for k in seeds)
        )
        runs = Parallel(options.jobs)(delayed(run)(*pair, is_right) for pair in work)
        codes, seconds = zip(*runs, strict=True)
        cells = len(specimens), len(runs), codes.count(1), sum(code > 1 for code in codes)
        times = f"{sum(seconds) / len(runs):.1f} | {max(seconds):.1f}"
        print(f"| `{model}` | {' | '.join(map(str, cells))} | {times} |", flush=True)
        surprises += len(runs) - codes.count(0 if is_right else 1)
    raise SystemExit(1 if surprises else 0)


if __name__ == "__main__":
    main()
