"""Frozen, validated descriptions of problems and laws. No numerics live here."""

from .base import Description, Model
from .beta import BetaBernoulli
from .domains import Ball, Box, Domain
from .gaussian import KernelGP, LinearGaussian, Ridge, StateSpace
from .gibbs import Curvature, LinearGibbs, Schedule
from .laws import Bernoulli, Discrete, Draws, Marginals, MultivariateNormal, Normal, Point
from .sequence import SequenceModel
from .spectral import SpectralGP
from .validation import Floats, InputError, Integers

MODELS: dict[str, type[Model]] = {
    kind.name: kind
    for kind in (
        LinearGibbs,
        SequenceModel,
        SpectralGP,
        Ridge,
        LinearGaussian,
        StateSpace,
        KernelGP,
        BetaBernoulli,
    )
}

__all__ = [
    "MODELS",
    "Ball",
    "Bernoulli",
    "BetaBernoulli",
    "Box",
    "Curvature",
    "Description",
    "Discrete",
    "Domain",
    "Draws",
    "Floats",
    "InputError",
    "Integers",
    "KernelGP",
    "LinearGaussian",
    "LinearGibbs",
    "Marginals",
    "Model",
    "MultivariateNormal",
    "Normal",
    "Point",
    "Ridge",
    "Schedule",
    "SequenceModel",
    "SpectralGP",
    "StateSpace",
]
