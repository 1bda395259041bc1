"""The three learners: the time of a round, memory and exponents, over t and size."""

import prequent as pq

from . import streams

Sparse = pq.asv_benchmarks(pq.SparseGP, streams.GP, name="Sparse", **streams.SPARSE_GRID)
Truncated = pq.asv_benchmarks(
    pq.TruncatedPosterior, streams.COINS, name="Truncated", **streams.TRUNCATED_GRID
)
Langevin2 = pq.asv_benchmarks(
    streams.Sampler, streams.logistic(2), name="Langevin2", **streams.LANGEVIN_GRID
)
Langevin10 = pq.asv_benchmarks(
    streams.Sampler, streams.logistic(10), name="Langevin10", **streams.LANGEVIN_GRID
)


class Memory:
    def peakmem_sparse_at_rank_4097(self):
        pq.SparseGP(streams.GP, 4097).update_many(*streams.wave(8))

    def peakmem_truncated_after_a_million_rounds(self):
        pq.TruncatedPosterior(streams.COINS).update_many(*streams.flips(10**6))

    def peakmem_langevin_with_100000_particles(self):
        pq.Langevin(streams.logistic(4), 10**5).update_many(*streams.signs(2, 4))
