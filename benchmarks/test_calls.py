"""The three learners, for pytest-benchmark. Run: make bench-calls"""

from tracked import streams

import prequent as pq

test_sparse = pq.pytest_benchmarks(pq.SparseGP, streams.GP, **streams.SPARSE_GRID)
test_truncated = pq.pytest_benchmarks(
    pq.TruncatedPosterior, streams.COINS, **streams.TRUNCATED_GRID
)
test_langevin = pq.pytest_benchmarks(streams.Sampler, streams.logistic(2), **streams.LANGEVIN_GRID)
