"""The first J functions of the Fourier basis, their eigenvalues, and the prior beyond them."""

import math

import numpy as np
from scipy.special import zeta

from ...models import Floats, SpectralGP
from ..compiling import fma, inlined

# Rotation by one harmonic loses a rounding each time, so restart from an exact angle this often.
_RESTART = 16
_ROOT_TWO = math.sqrt(2.0)


def frequencies(dim: int, pairs: int) -> Floats:
    """The first frequency vectors, one row each."""
    # A ball of this radius holds at least 2 * pairs + 1 lattice points.
    reach = pairs if dim == 1 else math.ceil(pairs ** (1 / dim)) + 1
    cube = np.indices((2 * reach + 1,) * dim).reshape(dim, -1).T - reach
    half = cube[len(cube) // 2 + 1 :]
    return np.array(half[np.argsort((half**2).sum(axis=1), kind="stable")[:pairs]], dtype=float)


def spectrum(model: SpectralGP, rank: int) -> tuple[Floats, float]:
    """Eigenvalues up to the end of the last pair begun, and the prior variance beyond that."""
    decay, pairs = 1 + 2 * model.smoothness / model.dim, rank // 2
    eigenvalues = np.concatenate(([1.0], np.repeat(np.arange(1.0, pairs + 1) ** -decay, 2)))
    return model.amplitude * eigenvalues, 2 * model.amplitude * float(zeta(decay, pairs + 1))


@inlined
def _turns(frequency: float, x: float) -> float:
    """frequency * x modulo 1, rounded only after the whole turns are gone."""
    return fma(frequency, x, -np.rint(frequency * x))


@inlined
def evaluate(waves: Floats, x: Floats, out: Floats) -> None:
    """Write the constant and every pair in `waves`, at x, to `out`."""
    out[0] = 1.0
    cosine = sine = step_cosine = step_sine = 0.0
    for k in range(len(waves)):
        if len(x) > 1 or k % _RESTART == 0:
            turns = 0.0
            for axis in range(len(x)):
                turns += _turns(waves[k, axis], x[axis])
            cosine, sine = math.cos(math.tau * turns), math.sin(math.tau * turns)
            if k == 0:
                step_cosine, step_sine = cosine, sine
        else:
            cosine, sine = (
                fma(cosine, step_cosine, -sine * step_sine),
                fma(sine, step_cosine, cosine * step_sine),
            )
        out[2 * k + 1], out[2 * k + 2] = _ROOT_TWO * cosine, _ROOT_TWO * sine
