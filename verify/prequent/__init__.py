"""Verify and benchmark online Bayesian learners.

Names are imported on first use, so that `prequent --help` loads no numerics, and checking a third
party's learner loads no compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _imported as _imported

if TYPE_CHECKING:
    from prequent_reference import exact as exact
    from prequent_reference.exact import Enclosure as Enclosure
    from prequent_reference.models import *  # noqa: F403
    from prequent_reference.online import *  # noqa: F403

    from . import spaces as spaces
    from .claims import audit as audit
    from .engine import *  # noqa: F403
    from .engine import strategies as strategies
    from .engine.claim import claim as claim
    from .engine.learner import Learner as Learner
    from .gate import *  # noqa: F403
    from .measure.cost import cost as cost
    from .measure.cost.history import asv_benchmarks as asv_benchmarks
    from .measure.cost.history import pytest_benchmarks as pytest_benchmarks
    from .measure.price import price as price
    from .measure.rates import rates as rates

__version__ = "0.1.0"

_NAMES = {
    "prequent_reference.models": (
        "Model InputError Ball Box Curvature Schedule "
        "Bernoulli Categorical Discrete Draws Marginals MultivariateNormal NegativeBinomial Normal "
        "Point StudentT "
        "BetaBernoulli KernelGP LinearGaussian LinearGibbs Ridge SequenceModel SpectralGP "
        "StateSpace Changepoint DirichletCategorical DiscountedRidge GammaPoisson HiddenMarkov "
        "InducingGP Logistic NormalInverseGamma Step VaryingStateSpace"
    ),
    "prequent_reference.online": "Langevin SparseGP TruncatedPosterior default_schedule",
    "prequent_reference.exact": "Enclosure",
    "prequent.engine": (
        "Claim Comparison NotApplicable Report Result Verdict at_most close expectation probability"
    ),
    "prequent.engine.claim": "claim",
    "prequent.engine.learner": "Learner",
    "prequent.claims": "audit",
    "prequent.gate": "check parametrize_with_checks trace",
    "prequent.measure.cost": "cost",
    "prequent.measure.cost.history": "asv_benchmarks pytest_benchmarks",
    "prequent.measure.price": "price",
    "prequent.measure.rates": "rates",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
_MODULES = {
    "exact": "prequent_reference.exact",
    "spaces": "prequent.spaces",
    "strategies": "prequent.engine.strategies",
}
__all__ = sorted([*_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'prequent' has no attribute {name!r}")
    if name in _MODULES:
        value = import_module(_MODULES[name])
    else:
        value = getattr(import_module(_HOMES[name]), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
