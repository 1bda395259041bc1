"""Frozen, validated descriptions of problems and laws. No numerics live here."""

from .base import Description, Model
from .domains import Ball, Box, Domain
from .gibbs import Curvature, LinearGibbs, Schedule
from .laws import Bernoulli, Discrete, Draws, Marginals, MultivariateNormal, Normal, Point
from .sequence import SequenceModel
from .spectral import SpectralGP
from .validation import Floats, InputError, Integers

__all__ = [
    "Ball",
    "Bernoulli",
    "Box",
    "Curvature",
    "Description",
    "Discrete",
    "Domain",
    "Draws",
    "Floats",
    "InputError",
    "Integers",
    "LinearGibbs",
    "Marginals",
    "Model",
    "MultivariateNormal",
    "Normal",
    "Point",
    "Schedule",
    "SequenceModel",
    "SpectralGP",
]
