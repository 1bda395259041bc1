"""The models, sizes and rows that the benchmarks share."""

import numpy as np

import prequent as pq

GP = pq.SpectralGP(smoothness=1.5, noise_sd=0.3)
COINS = pq.SequenceModel(family="bernoulli", bound=2, smoothness=1)
SPARSE_GRID = {"rounds": [100, 10_000], "sizes": {"rank": [17, 513]}}
TRUNCATED_GRID = {
    "rounds": [1000, 10**6],
    "sizes": {"rank": [10**6], "family": ["bernoulli", "poisson"]},
}
LANGEVIN_GRID = {"rounds": [250, 2000], "sizes": {"particles": [64, 256]}}


def wave(rounds):
    random = np.random.default_rng(rounds)
    xs = random.random(rounds)
    return xs, np.sin(6 * xs) + 0.3 * random.standard_normal(rounds)


def flips(rounds):
    random = np.random.default_rng(rounds)
    return random.zipf(2, rounds), 1.0 * (random.random(rounds) < 0.6)


def signs(rounds, dim):
    random = np.random.default_rng(rounds)
    return random.uniform(-1, 1, (rounds, dim)) / dim**0.5, random.choice([-1.0, 1.0], rounds)


def logistic(dim):
    return pq.LinearGibbs(loss="logistic", domain=pq.Ball(radius=3, dim=dim), penalty=0.2)


class Sampler(pq.Langevin):
    """A batch runs the chain once, at its end, so that a late round is quick to reach."""

    def update(self, x, y):
        return super().update_many([x], [y])[0]

    def update_many(self, xs, ys):
        self.catch_up(xs, ys)
