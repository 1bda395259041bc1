"""Single calls, for pytest-benchmark. Run: make bench-calls"""

import numpy as np
import pytest
from tracked import streams

CALLS = {
    "sparse": (lambda: streams.sparse(65, 100), 0.3, 1.0),
    "truncated": (lambda: streams.truncated(100, 10**4), 2, 1),
    "langevin": (lambda: streams.langevin(100, 2, 64), np.array([0.5, -0.5]), 1.0),
}


@pytest.mark.parametrize("method", ["loss", "update"])
@pytest.mark.parametrize("name", CALLS)
def test_scoring_call(benchmark, name, method):
    make, x, y = CALLS[name]
    assert np.isfinite(benchmark(getattr(make(), method), x, y))


@pytest.mark.parametrize("name", ["sparse", "truncated"])
def test_predict(benchmark, name):
    make, x, _ = CALLS[name]
    learner = make()
    assert benchmark(learner.predict, x) == learner.predict(x)
