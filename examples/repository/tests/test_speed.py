from adapter import Ridge

import prequent as pq

test_ridge = pq.pytest_benchmarks(Ridge, "model.toml", rounds=[100, 2000], sizes={"dim": [8, 64]})
