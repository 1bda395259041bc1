"""How often the gate misses a faulty learner, and how often it accuses a right one."""

import argparse
import os
import sys
import time
from collections import Counter
from pathlib import Path

from joblib import Parallel, delayed

import prequent as pq

# The zoo is among the tests, where the workers have to find it too.
sys.path.append(os.environ.setdefault("PYTHONPATH", str(Path(__file__).parents[1] / "tests")))
from zoo import FAULTY, RIGHT, Specimen


def verdicts(specimen: Specimen, seed: int) -> tuple[list[str], list[str], float]:
    """The checks violated, the checks undecided, and the CPU seconds."""
    start = time.process_time()
    report = pq.check(specimen.make, specimen.model, seed=seed, save_to=None, **specimen.options)
    violated, undecided = (
        [result.id for result in report.results if result.verdict == verdict]
        for verdict in ("violated", "undecided")
    )
    return violated, undecided, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["right", "faulty"])
    parser.add_argument("names", nargs="*", help="only these learners")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_intermixed_args()

    right = options.kind == "right"
    columns = (
        "False alarms | Undecided | Mean seconds" if right else "Caught | By, in every run | Fault"
    )
    print(f"| Learner | Runs | {columns} |\n|---|---|---|---|---|")
    failures = 0
    for specimen in RIGHT if right else FAULTY:
        if options.names and specimen.name not in options.names:
            continue
        runs = Parallel(options.jobs)(delayed(verdicts)(specimen, k) for k in range(options.seeds))
        violated, undecided, seconds = zip(*runs, strict=True)
        alarms, doubts = sum(map(bool, violated)), sum(map(bool, undecided))
        if right:
            cells = f"{alarms} | {doubts} | {sum(seconds) / len(runs):.1f}"
        else:
            counts = Counter(name for names in violated for name in names)
            always = ", ".join(name for name, count in counts.items() if count == len(runs))
            cells = f"{alarms} | {always} | {' '.join(specimen.fault.split())}"
        failures += alarms + doubts if right else len(runs) - alarms
        print(f"| `{specimen.name}` | {len(runs)} | {cells} |", flush=True)
    raise SystemExit(1 if failures else 0)


if __name__ == "__main__":
    main()
