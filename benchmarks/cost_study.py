"""How often the cost gate errs, while other processes keep every core busy."""

import argparse
import multiprocessing
import time
from collections import Counter
from unittest import mock

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

import prequent as pq


class Flat:
    """Ridge regression in covariance form: constant in t, and quadratic in dim."""

    def __init__(self, model):
        self.noise, self.rounds, self.kept = model.noise_var, 0, []
        self.mean, self.cov = np.zeros(model.dim), model.prior_var * np.eye(model.dim)

    def predict(self, x):
        return pq.Normal(mean=x @ self.mean, var=x @ self.cov @ x + self.noise)

    def update(self, x, y):
        spread = self.cov @ x
        gain = spread / (x @ spread + self.noise)
        self.mean += gain * (y - x @ self.mean)
        self.cov -= np.outer(gain, spread)
        self.rounds += 1


class Rescan(Flat):
    """Sums all its past outcomes each round, at numpy's speed."""

    history = None

    def update(self, x, y):
        super().update(x, y)
        self.history = np.append(self.history if self.rounds > 1 else [], y)
        self.level = self.history.mean()


class Leak(Flat):
    """Keeps one number in every hundred rounds."""

    def update(self, x, y):
        super().update(x, y)
        if self.rounds % 100 == 0:
            self.kept.append(y)


class Cubic(Flat):
    """Multiplies two whole matrices for a rank-one update."""

    def update(self, x, y):
        gain = self.cov @ x / (x @ self.cov @ x + self.noise)
        self.mean += gain * (y - x @ self.mean)
        self.cov = (np.eye(len(x)) - np.outer(gain, x)) @ self.cov


class GP:
    """An exact GP that adds a row to its Cholesky factor each round: quadratic in t."""

    def __init__(self, model):
        self.noise, self.xs, self.ys, self.root = model.noise_var, [], [], np.zeros((0, 0))

    def kernel(self, xs):
        return np.exp(-cdist(self.xs, xs, "sqeuclidean") / 2) if self.xs else np.zeros((0, len(xs)))

    def whiten(self, column):
        return solve_triangular(self.root, column, lower=True, check_finite=False)

    def predict(self, x):
        row = self.whiten(self.kernel([x])[:, 0])
        return pq.Normal(mean=row @ self.whiten(np.array(self.ys)), var=1 + self.noise - row @ row)

    def update(self, x, y):
        row = self.whiten(self.kernel([x])[:, 0])
        self.root = np.pad(self.root, (0, 1))
        self.root[-1] = [*row, np.sqrt(1 + self.noise - row @ row)]
        self.xs.append(x)
        self.ys.append(y)


class BatchGP(GP):
    def update_many(self, xs, ys):
        self.xs, self.ys = [*self.xs, *xs], [*self.ys, *ys]
        self.root = np.linalg.cholesky(self.kernel(self.xs) + self.noise * np.eye(len(self.ys)))


class BatchRefit(BatchGP):
    """Factorises afresh each round: cubic in t."""

    def update(self, x, y):
        self.update_many([x], [y])


class Refit(GP):
    def update(self, x, y):
        BatchGP.update_many(self, [x], [y])


def quadratic(make):
    return lambda seed: pq.cost(make, "kernel-gp", time_order=2, pattern="time", seed=seed)


def cubic_sparse_gp(seed):
    update = pq.SparseGP.update
    with mock.patch.object(
        pq.SparseGP, "update", lambda self, x, y: (self.posterior(), update(self, x, y))
    ):
        return pq.cost(pattern="sparse.time_in_J", seed=seed)


RUNS = {
    "The paper's three learners": lambda seed: pq.cost(seed=seed),
    "A right ridge learner": lambda seed: pq.cost(Flat, "ridge", dim_order=2, seed=seed),
    "A history rescan": lambda seed: pq.cost(Rescan, "ridge", pattern="time", seed=seed),
    "A leak of one number in 100 rounds": lambda seed: pq.cost(
        Leak, "ridge", pattern="state", seed=seed
    ),
    "A cubic ridge update": lambda seed: pq.cost(
        Cubic, "ridge", dim_order=2, pattern="dim", seed=seed
    ),
    "A cubic `SparseGP.update`": cubic_sparse_gp,
    "A quadratic GP, with `update_many`": quadratic(BatchGP),
    "A quadratic GP, without it": quadratic(GP),
    "A GP that refits, with `update_many`": quadratic(BatchRefit),
    "A GP that refits, without it": quadratic(Refit),
}


def load() -> None:
    """Both arithmetic and memory traffic."""
    block = np.ones(10**7)
    while True:
        np.sin(block[: 10**6])
        block *= 1.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--no-load", action="store_true", help="the machine is busy already")
    parser.add_argument("-k", default="", help="only subjects that contain this")
    options = parser.parse_args()
    runs = range(options.runs)
    cores = 0 if options.no_load else multiprocessing.cpu_count()
    for _ in range(cores):
        multiprocessing.Process(target=load, daemon=True).start()
    print("| Subject | Holds | Violated | Undecided | Longest run (CPU s) |\n|---|---|---|---|---|")
    for name, run in RUNS.items():
        if options.k not in name:
            continue
        codes, longest = Counter(), 0.0
        for seed in runs:
            start = time.process_time()
            codes[run(seed).exit_code] += 1
            longest = max(longest, time.process_time() - start)
        print(f"| {name} | {codes[0]} | {codes[1]} | {codes[3]} | {longest:.1f} |", flush=True)


if __name__ == "__main__":
    main()
