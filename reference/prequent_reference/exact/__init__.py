"""Slow batch answers that carry their error. They share no numerics with `online`."""

from importlib import import_module
from pkgutil import walk_packages

from .conjugate import coordinate_loss, coordinate_moments, log_normaliser
from .divergences import chi_squared, hellinger, kl, total_variation
from .enclosure import Enclosure
from .gibbs.answers import gibbs_law, gibbs_moments, mix_loss
from .gp import gp_predict, gp_tracking_error
from .line import coordinate_law
from .stream import losses, total_loss
from .transport import transport_cost, wasserstein

# Each model's module registers its answers when it is imported.
for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)

__all__ = [
    "Enclosure",
    "chi_squared",
    "coordinate_law",
    "coordinate_loss",
    "coordinate_moments",
    "gibbs_law",
    "gibbs_moments",
    "gp_predict",
    "gp_tracking_error",
    "hellinger",
    "kl",
    "log_normaliser",
    "losses",
    "mix_loss",
    "total_loss",
    "total_variation",
    "transport_cost",
    "wasserstein",
]
