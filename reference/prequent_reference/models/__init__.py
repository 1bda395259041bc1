"""Frozen, validated descriptions of problems and laws. No numerics live here."""

from .base import Description, Model
from .beta import BetaBernoulli
from .changepoint import Changepoint
from .dirichlet_categorical import DirichletCategorical
from .discounted_ridge import DiscountedRidge
from .domains import Ball, Box, Domain
from .gamma_poisson import GammaPoisson
from .gaussian import KernelGP, LinearGaussian, Ridge, StateSpace
from .gibbs import Curvature, LinearGibbs, Schedule
from .hidden_markov import HiddenMarkov
from .inducing_gp import InducingGP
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
from .logistic import Logistic
from .normal_inverse_gamma import NormalInverseGamma
from .sequence import SequenceModel
from .spectral import SpectralGP
from .validation import Floats, InputError, Integers
from .varying_state_space import Step, VaryingStateSpace

__all__ = [
    "Ball",
    "Bernoulli",
    "BetaBernoulli",
    "Box",
    "Categorical",
    "Changepoint",
    "Curvature",
    "Description",
    "DirichletCategorical",
    "DiscountedRidge",
    "Discrete",
    "Domain",
    "Draws",
    "Floats",
    "GammaPoisson",
    "HiddenMarkov",
    "InducingGP",
    "InputError",
    "Integers",
    "KernelGP",
    "LinearGaussian",
    "LinearGibbs",
    "Logistic",
    "Marginals",
    "Model",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "NormalInverseGamma",
    "Point",
    "Ridge",
    "Schedule",
    "SequenceModel",
    "SpectralGP",
    "StateSpace",
    "Step",
    "StudentT",
    "VaryingStateSpace",
]
