"""How often `--converges` accuses a right filter. Run it in the environment of `make libraries`."""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

import prequent as pq

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
FILTERS = {
    "Fully adapted": "zoo.samplers:FullyAdapted",
    "Ensemble Kalman": "zoo.samplers:Ensemble",
    "particles' bootstrap": f"{ROOT}/examples/particles_adapter.py:Bootstrap",
    "filterpy's resampling": f"{ROOT}/examples/filterpy_adapter.py:Resampled",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    verdicts, seconds = Counter(), Counter()
    for seed in range(options.first, options.first + options.seeds):
        for name, address in FILTERS.items():
            start, asked = time.process_time(), {"converges": "particles", "pattern": "convergence"}
            (result,) = pq.check(address, "state-space", seed=seed, save_to=None, **asked).results
            verdicts[name, result.verdict] += 1
            seconds[name] += (took := time.process_time() - start)
            print(f"{seed}\t{name}\t{result.verdict}\t{took:.1f}", file=sys.stderr, flush=True)
    print("| Filter | Holds | Violated | Undecided | Mean seconds |\n|---|---|---|---|---|")
    for name in FILTERS:
        counts = (verdicts[name, verdict] for verdict in ("holds", "violated", "undecided"))
        print(f"| {name} | {' | '.join(map(str, counts))} | {seconds[name] / options.seeds:.1f} |")


if __name__ == "__main__":
    main()
