"""Frozen, validated descriptions of problems and laws. No numerics live here."""

import re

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


def model_named(name: object) -> type[Model]:
    """By its own name or its class's, in any case, and with or without hyphens."""
    letters = re.sub(r"[\s_-]", "", str(name).lower())
    for known, kind in MODELS.items():
        if letters in (known.replace("-", ""), kind.__name__.lower()):
            return kind
    raise InputError("model", f"must be one of {', '.join(MODELS)}; got {name!r}")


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
    "model_named",
]
