"""Time a round, and peak memory."""

import copy
from typing import ClassVar

from . import streams


class Langevin:
    params: ClassVar = [[250, 4000], [2, 10], [64, 512]]
    param_names: ClassVar = ["t", "d", "particles"]

    def setup(self, rounds, dim, particles):
        self.learner, self.row = streams.langevin(rounds, dim, particles), streams.signs(1, dim)

    def time_round(self, *_):
        # On a copy, or t would grow with each repeat.
        copy.copy(self.learner).update_many(*self.row)


class Truncated:
    params: ClassVar = [[10**3, 10**6], [10, 10**6], ["bernoulli", "poisson"]]
    param_names: ClassVar = ["t", "m", "family"]

    def setup(self, rounds, rank, family):
        self.learner, self.rows = streams.truncated(rank, rounds, family), streams.flips(1000)

    def time_1000_rounds(self, *_):
        copy.copy(self.learner).update_many(*self.rows)


class Sparse:
    params: ClassVar = [[10**2, 10**4], [17, 129, 513]]
    param_names: ClassVar = ["t", "J"]

    def setup(self, rounds, rank):
        self.learner, self.rows = streams.sparse(rank, rounds), streams.wave(100)

    def time_round(self, *_):
        self.learner.predict(0.3)
        self.learner.update(0.3, 1.0)

    def time_100_rounds(self, *_):
        self.learner.update_many(*self.rows)


class Memory:
    def peakmem_sparse_at_rank_4097(self):
        streams.sparse(4097, 8)

    def peakmem_truncated_after_a_million_rounds(self):
        streams.truncated(None, 10**6)

    def peakmem_langevin_with_100000_particles(self):
        streams.langevin(10, 4, 10**5)
