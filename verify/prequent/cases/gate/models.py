"""Models of all eight kinds. No field rests at a default such as 1, the identity or zero."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.strategies import DrawFn, SearchStrategy

from prequent_reference.models import (
    MODELS,
    BetaBernoulli,
    Floats,
    InputError,
    KernelGP,
    LinearGaussian,
    LinearGibbs,
    Model,
    Ridge,
    SequenceModel,
    SpectralGP,
    StateSpace,
    model_named,
)
from prequent_reference.models.gaussian import KERNELS
from prequent_reference.models.validation import number, whole

from ...engine.search import sample
from .. import gibbs, sequence
from ..numbers import away_from_one, exactly, matrices, scales, steps

_ARRAYS = ("prior_mean", "prior_cov", "transition", "process_cov", "noise_cov")
# Sizes that follow from other fields, but can be asked for.
_SIZES: dict[type[Model], tuple[str, ...]] = {
    LinearGaussian: ("dim",),
    StateSpace: ("dim", "outputs"),
    LinearGibbs: ("dim",),
}
# Hypothesis draws a few thousand numbers for a case at most.
_MOST_DIM, _MOST_DRAWN_MATRIX = 2000, 32
_variances = away_from_one(-1.25, 0.75)


def model_kind(model: type[Model] | Model | str) -> type[Model]:
    if isinstance(model, str):
        return model_named(model)
    kind = model if isinstance(model, type) else type(model)
    if kind not in MODELS.values():
        raise InputError("model", f"expected a model, a model class or a name, got {model!r}")
    return kind


def pinned(model: type[Model] | Model | str, params: Mapping[str, Any] | None) -> dict[str, Any]:
    """A model, as against a kind of model, pins all its fields."""
    return (model.fields() if isinstance(model, Model) else {}) | dict(params or {})


def some_models(
    kind: type[Model], params: Mapping[str, Any], count: int, seed: int = 0
) -> list[Model]:
    cases = models(kind, narrowing(kind, params)).map(lambda model: {"model": model})
    return [case["model"] for case in sample(cases, count, seed)]


def narrowing(kind: type[Model], params: Mapping[str, Any]) -> dict[str, SearchStrategy[Any]]:
    """A value pins a field; a list, a (low, high) range or a strategy narrows it."""
    known = [field.name for field in dataclasses.fields(kind)] + list(_SIZES.get(kind, ()))
    result = {}
    for name, value in params.items():
        if name not in known:
            raise InputError("params", f"{kind.name} has no {name!r}; it has {', '.join(known)}")
        if isinstance(value, SearchStrategy):
            result[name] = value
        elif name in _ARRAYS or not isinstance(value, list | tuple):
            result[name] = st.just(value)
        elif isinstance(value, list) and value:
            result[name] = st.sampled_from(value)
        else:
            result[name] = _between(name, value)
    return result


def _between(name: str, ends: Any) -> SearchStrategy[Any]:
    if len(ends) != 2 or not number(name, ends[0]) <= number(name, ends[1]):
        raise InputError(name, f"expected a range (low, high) or a list of values, got {ends!r}")
    if name in ("dim", "outputs"):
        return st.integers(whole(name, ends[0]), whole(name, ends[1]))
    spaced = (np.geomspace if ends[0] > 0 else np.linspace)(ends[0], ends[1], 17)
    return st.sampled_from(spaced.tolist())


def _covariances(size: int) -> SearchStrategy[Floats]:
    """Correlated, with a condition number below a hundred or so."""

    def build(rows: list[list[float]], scale: float) -> Floats:
        factor = np.array(rows) + 0.25
        return np.array(scale * (factor @ factor.T / size + np.diag(np.linspace(0.3, 0.6, size))))

    return st.builds(build, matrices(size, size), away_from_one(-1, 0.5))


def _transitions(size: int) -> SearchStrategy[Floats]:
    """Not symmetric, and never expanding, so that the exact answer stays finite."""

    def build(rows: list[list[float]]) -> Floats:
        move = 0.8 * np.eye(size) + np.array(rows) + np.triu(np.full((size, size), 0.3), 1)
        return np.array(np.round(move / max(1.0, 1.02 * float(np.linalg.norm(move, 2))), 3))

    return matrices(size, size).map(build)


def _size(chosen: Mapping[str, Any], *names: str) -> int | None:
    """The size that pinned arrays or a pinned domain impose."""
    for name in names:
        if name in chosen:
            value = chosen[name]
            return int(value.dim if hasattr(value, "dim") else len(np.atleast_1d(value)))
    return None


@st.composite
def models(
    draw: DrawFn,
    kind: type[Model],
    narrowed: Mapping[str, SearchStrategy[Any]],
    harsh: bool = False,
) -> Model:
    """`harsh` makes the noise tiny or the prior overwhelming, unless the user has fixed it."""
    chosen = {name: draw(strategy) for name, strategy in narrowed.items()}

    def pick(
        name: str, default: SearchStrategy[Any], harden: Callable[[Any], Any] | None = None
    ) -> Any:
        if name not in chosen:
            value = draw(default)
            chosen[name] = harden(value) if harsh and harden else value
        return chosen[name]

    def size(name: str, most: int, *arrays: str) -> int:
        wanted, imposed = chosen.pop(name, None), _size(chosen, *arrays)
        # The simplest case has two dimensions, where more can go wrong than in one.
        usual = st.sampled_from([2, 1, *range(3, most + 1)])
        if imposed or wanted is None:
            return imposed or draw(usual)
        matrices_drawn = kind in (LinearGaussian, StateSpace)
        return whole(name, wanted, high=_MOST_DRAWN_MATRIX if matrices_drawn else _MOST_DIM)

    quieter = draw(scales(-7, -3)) if harsh else 1.0
    if kind in (Ridge, KernelGP):
        chosen["dim"] = size("dim", 5 if kind is Ridge else 3)
    if kind in (Ridge, LinearGaussian, KernelGP):
        pick("noise_var", _variances.map(lambda value: 0.7 * value), lambda value: value * quieter)
    if kind is Ridge:
        pick("prior_var", _variances)
    elif kind in (LinearGaussian, StateSpace):
        dim = size("dim", 4, "prior_mean", "prior_cov", "transition", "process_cov")
        pick("prior_mean", exactly(dim, steps(-2, 2).map(lambda value: value + 0.5)))
        pick("prior_cov", _covariances(dim))
        if kind is StateSpace:
            pick("transition", _transitions(dim))
            pick(
                "process_cov", _covariances(dim).map(lambda cov: cov / 4), lambda cov: cov * quieter
            )
            pick(
                "noise_cov",
                _covariances(size("outputs", 3, "noise_cov")),
                lambda cov: cov * quieter,
            )
    elif kind is KernelGP:
        pick("kernel", st.sampled_from(KERNELS))
        pick("lengthscale", away_from_one(-0.5, 0.75))
        pick("amplitude", _variances)
    elif kind is SpectralGP:
        dim = pick("dim", st.just(1))
        pick("smoothness", steps(1.25, 3, 4).map(lambda value: value * dim**2))
        pick("noise_sd", away_from_one(-0.625, 0.375), lambda value: value * quieter**0.5)
        pick("amplitude", away_from_one(-1, 0.5).map(lambda value: 0.7 * value))
    elif kind is BetaBernoulli:
        pick("alpha", away_from_one(-1, 1.5), lambda value: value / quieter)
        pick(
            "beta",
            away_from_one(-1, 1.5).map(lambda value: 0.7 * value),
            lambda value: value / quieter,
        )
    elif kind is SequenceModel:
        pick("family", sequence.families)
        pick("bound", away_from_one(-0.25, 0.5))
        pick("smoothness", steps(0.25, 1.25, 4))
        pick(
            "prior_scale",
            away_from_one(-0.25, 0.75).map(lambda v: 2.5 * v),
            lambda value: value / quieter,
        )
    else:
        pick("domain", gibbs.domains(size("dim", 2, "domain")))
        pick("penalty", away_from_one(-1.25, 0.25))
        pick("eta", away_from_one(-0.5, 0.5))
        pick("prior_precision", st.sampled_from([0.5, 0.0, 3.0]))
        if pick("loss", gibbs.losses) in ("huber", "smoothed_hinge"):
            pick("delta", away_from_one(-0.5, 0.25))
        else:
            chosen.pop("delta", None)
    return kind(**chosen)
