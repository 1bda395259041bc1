"""The gate as pytest items. Run: pytest examples/test_my_learner.py"""

from pathlib import Path

import prequent as pq

# A class or a function of the model will do in place of this address.
LEARNER = f"{Path(__file__).parent / 'ridge_learner.py'}:Ridge"


@pq.parametrize_with_checks(LEARNER, pq.Ridge)
def test_my_learner(check):
    check()
