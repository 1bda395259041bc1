"""Streams for any model: short ones that shrink well, and long ones drawn from a seed.

Inputs are multiples of a power of two, so that they print exactly.
"""

from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.strategies import DrawFn, SearchStrategy

from prequent_reference.exact import bregman, factored, kernels
from prequent_reference.exact.forecasts import forecasts
from prequent_reference.exact.gibbs.potential import corners
from prequent_reference.models import (
    BetaBernoulli,
    Floats,
    KernelGP,
    LinearGaussian,
    LinearGibbs,
    Model,
    Ridge,
    SequenceModel,
    SpectralGP,
    StateSpace,
)

from ...engine.claim import Case
from ..numbers import steps

SHAPES = ("plain", "repeats", "collinear", "offset", "rescaled", "outliers", "constant", "silent")
_LINEAR = Ridge | LinearGaussian | StateSpace
# Contexts that a table of 2^k slots, a 32-bit integer or a float would confuse with 1 or 2^53.
_CONTEXTS = (1, 2, 0, 3, -1, 1 + 2**16, 1 + 2**32, 2**53, 2**53 + 1)


def input_shape(model: Any) -> tuple[int, ...]:
    if isinstance(model, BetaBernoulli | SequenceModel):
        return ()
    return (model.outputs, model.dim) if isinstance(model, StateSpace) else (model.dim,)


def outcome_shape(model: Model) -> tuple[int, ...]:
    return (model.outputs,) if isinstance(model, StateSpace) else ()


def is_binary(model: Model) -> bool:
    return isinstance(model, BetaBernoulli) or getattr(model, "family", "") == "bernoulli"


def handed(model: Model, values: Any, outcome: bool = False) -> Any:
    """A fresh copy, in the types that the docs promise: counts are ints, scalars are Python's."""
    counts = outcome and (is_binary(model) or getattr(model, "family", "") == "poisson")
    array = np.array(values, dtype=np.int64 if counts else None)
    return array if array.ndim else array.item()


def _arrays(shape: tuple[int, ...], entries: SearchStrategy[Any]) -> SearchStrategy[Any]:
    size = int(np.prod(shape))
    flat = st.lists(entries, min_size=size, max_size=size)
    return flat.map(lambda values: np.reshape(values, shape).tolist())


def _inputs(model: Model) -> SearchStrategy[Any]:
    if isinstance(model, BetaBernoulli):
        return st.sampled_from(_CONTEXTS)
    if isinstance(model, SequenceModel):
        return st.integers(1, 5)
    if isinstance(model, SpectralGP):
        return _arrays((model.dim,), steps(0, 63 / 64, 64).map(lambda x: (x + 0.1875) % 1))
    # The simplest entry is 1, since a stream of zeros shows little.
    reach = 1 if isinstance(model, LinearGibbs) else 2
    return _arrays(input_shape(model), steps(-reach - 1, reach - 1).map(lambda x: x + 1))


def _outcomes(model: Model) -> SearchStrategy[Any]:
    if is_binary(model):
        return st.sampled_from([1, 0])
    if isinstance(model, LinearGibbs):
        return (
            st.sampled_from([1.0, -1.0]) if model.classifies else steps(-3, 1).map(lambda y: y + 1)
        )
    if getattr(model, "family", "") == "poisson":
        return st.sampled_from([2, 0, 1, 3, 5, 12])
    usual = steps(-4, 2).map(lambda y: y + 1)
    rare = [0.0, -6.0] if isinstance(model, SequenceModel) else [0.0, 24.0, -24.0]
    return _arrays(outcome_shape(model), st.one_of(usual, usual, st.sampled_from(rare)))


def tamed(model: Model, xs: Any, ys: Any, condition: float) -> Case:
    """Halve a linear model's inputs until the stream is well conditioned."""
    for _ in range(20 if isinstance(model, _LINEAR) else 0):
        if forecasts(model, *model.rows(xs, ys), quick=True).condition[-1] <= condition:
            break
        xs = (np.array(xs) / 2).tolist()
    return {"model": model, "xs": xs, "ys": ys}


@st.composite
def short(draw: DrawFn, model_strategy: SearchStrategy[Model], condition: float) -> Case:
    model = draw(model_strategy)
    most = (8 if model.dim == 1 else 3) if isinstance(model, LinearGibbs) else 10
    twists = st.sampled_from(["none", "none", "none", "repeat", "zero", "parallel"])
    xs: list[Any] = []
    ys = []
    for x, y, twist in draw(
        st.lists(st.tuples(_inputs(model), _outcomes(model), twists), min_size=1, max_size=most)
    ):
        if twist == "zero" and input_shape(model):
            x = np.zeros(input_shape(model)).tolist()
        elif twist == "parallel" and xs and isinstance(model, _LINEAR):
            x = (np.array(xs[0]) * -0.5).tolist()
        elif twist != "none" and xs:
            x = xs[-1 if twist == "repeat" else 0]
        xs.append(x)
        ys.append(y)
    return tamed(model, xs, ys, condition)


@st.composite
def seeded(
    draw: DrawFn,
    model_strategy: SearchStrategy[Model],
    shapes: tuple[str, ...],
    rounds: int,
    condition: float = np.inf,
) -> Case:
    model, shape = draw(model_strategy), draw(st.sampled_from(shapes))
    random = np.random.default_rng(draw(st.integers(0, 2**20)))
    xs, ys = synthesise(model, shape, rounds, random)
    return tamed(model, xs.tolist(), ys.tolist(), condition)


def synthesise(
    model: Model, shape: str, rounds: int, random: np.random.Generator
) -> tuple[Any, Any]:
    """Inputs of one of the `SHAPES`, with outcomes that the model could have produced.

    "constant" repeats one observation, and "silent" repeats one that carries no signal.
    """
    if shape in ("constant", "silent"):
        level, whole = int(shape == "constant"), not input_shape(model)
        x = 1 if whole else level / 4 if isinstance(model, SpectralGP) else float(level)
        y = 1 if getattr(model, "classifies", False) else level
        ys = np.full((rounds, *outcome_shape(model)), y if whole else float(y))
        return np.full((rounds, *input_shape(model)), x), ys
    xs = _shaped_inputs(model, shape, rounds, random)
    ys = _typical_outcomes(model, xs, random)
    if ys.dtype.kind == "i" or getattr(model, "classifies", False):
        return xs, ys
    if shape == "outliers":
        ys[random.random(rounds) < 0.1] += (
            6 if isinstance(model, LinearGibbs | SequenceModel) else 24
        )
    return xs, np.round(ys * 2**10) / 2**10 if _noise_sd(model) > 2**-7 else ys


def _noise_sd(model: Model) -> float:
    if isinstance(model, StateSpace):
        return float(np.linalg.eigvalsh(model.noise_cov)[0] ** 0.5)
    return float(getattr(model, "noise_sd", getattr(model, "noise_var", 1.0) ** 0.5))


def _shaped_inputs(model: Model, shape: str, rounds: int, random: np.random.Generator) -> Any:
    if isinstance(model, BetaBernoulli):
        return random.choice(_CONTEXTS[: 2 if shape == "repeats" else None], rounds)
    if isinstance(model, SequenceModel):
        return np.minimum(random.zipf(3 if shape == "repeats" else 1.7, rounds), 6)
    xs = random.integers(-16, 17, (rounds, *input_shape(model))) / 16
    if shape == "repeats":
        xs = xs[random.integers(min(3, rounds), size=rounds)]
        xs[random.random(rounds) < 0.2] = 0
    elif shape == "collinear":
        xs = xs[..., :1] + xs / 64
    elif shape == "offset" and not isinstance(model, LinearGibbs):
        xs = xs / 4 + 4
    elif shape == "rescaled":
        xs = xs * 2.0 ** (-3 * np.arange(xs.shape[-1]) + 2 * isinstance(model, _LINEAR))
    return (
        (xs / 2 + random.integers(8, size=xs.shape) / 256 * (shape == "plain")) % 1
        if isinstance(model, SpectralGP)
        else xs
    )


def _typical_outcomes(model: Model, xs: Any, random: np.random.Generator) -> Any:
    rounds = len(xs)

    def normal(cov: Floats) -> Floats:
        return np.array(factored.square_root(cov) @ random.standard_normal(len(cov)))

    if isinstance(model, BetaBernoulli):
        contexts, which = np.unique(xs, return_inverse=True)
        return random.binomial(1, random.beta(model.alpha, model.beta, len(contexts))[which])
    if isinstance(model, SequenceModel):
        sds = (model.prior_scale * np.arange(1.0, 7) ** (1 + 2 * model.smoothness)) ** -0.5
        means = bregman.mean(
            model.family, np.clip(random.normal(0, sds), -model.bound, model.bound)[xs - 1]
        )
        draws = {
            "bernoulli": lambda: random.binomial(1, means),
            "poisson": lambda: random.poisson(means),
        }
        return draws.get(model.family, lambda: random.normal(means))()
    if isinstance(model, LinearGibbs):
        low, high = corners(model.domain)
        scores = xs @ (low + (high - low) * random.uniform(0.3, 0.7, model.dim))
        if model.classifies:
            return np.where(scores + random.logistic(size=rounds) > 0, 1.0, -1.0)
        return scores + random.standard_normal(rounds) / 2
    if isinstance(model, StateSpace):
        state, ys = model.prior_mean + normal(model.prior_cov), []
        noises, kicks = (
            random.standard_normal((rounds, len(cov))) @ factored.square_root(cov).T
            for cov in (model.noise_cov, model.process_cov)
        )
        for view, noise, kick in zip(xs, noises, kicks, strict=True):
            ys.append(view @ state + noise)
            state = model.transition @ state + kick
        return np.array(ys)
    noise = _noise_sd(model) * random.standard_normal(rounds)
    if isinstance(model, SpectralGP):
        weights = np.sqrt(kernels.spectrum(model, 129)[0]) * random.standard_normal(129)
        return kernels.features(model, 129, xs) @ weights + noise
    if isinstance(model, KernelGP):
        lower = kernels.gram(model, xs)[0]
        return normal(kernels.symmetric(lower)) + noise
    assert isinstance(model, Ridge | LinearGaussian)
    return xs @ (model.prior_mean + normal(model.prior_cov)) + noise
