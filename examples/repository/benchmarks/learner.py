"""asv installs each commit of the library, and runs today's adapter on it."""

from pathlib import Path

import prequent as pq

ROOT = Path(__file__).parent.parent

Ridge = pq.asv_benchmarks(
    f"{ROOT / 'adapter.py'}:Ridge", ROOT / "model.toml", rounds=[100, 2000], sizes={"dim": [8, 64]}
)
