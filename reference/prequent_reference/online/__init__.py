"""Fast float64 learners: Algorithms 1, 2 and 3. They share no numerics with `exact`."""

from .langevin.learner import Langevin
from .langevin.schedule import default_schedule
from .sparse.learner import SparseGP
from .truncated.learner import TruncatedPosterior

__all__ = ["Langevin", "SparseGP", "TruncatedPosterior", "default_schedule"]
