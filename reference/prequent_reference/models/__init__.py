"""Frozen, validated descriptions of problems and laws. No numerics live here."""

from .base import Description, Model
from .beta import BetaBernoulli
from .domains import Ball, Box, Domain
from .gaussian import KernelGP, LinearGaussian, Ridge, StateSpace
from .gibbs import Curvature, LinearGibbs, Schedule
from .laws import (
    Bernoulli,
    Categorical,
    Discrete,
    Draws,
    Marginals,
    MultivariateNormal,
    NegativeBinomial,
    Normal,
    Point,
    StudentT,
)
from .sequence import SequenceModel
from .spectral import SpectralGP
from .validation import Floats, InputError, Integers

__all__ = [
    "Ball",
    "Bernoulli",
    "BetaBernoulli",
    "Box",
    "Categorical",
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
    "NegativeBinomial",
    "Normal",
    "Point",
    "Ridge",
    "Schedule",
    "SequenceModel",
    "SpectralGP",
    "StateSpace",
    "StudentT",
]
