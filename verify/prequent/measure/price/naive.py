"""Predictors that ignore the inputs. A model that cannot beat them has little to approximate."""

import numpy as np
from scipy.special import gammaln

from prequent_reference.models import Floats


def _before(values: Floats) -> tuple[Floats, Floats]:
    return np.cumsum(values) - values, np.arange(len(values), dtype=float)


def rate(ys: Floats) -> tuple[str, Floats]:
    ones, seen = _before(ys)
    return "the running rate", -np.log((np.where(ys, ones, seen - ones) + 0.5) / (seen + 1))


def counts(ys: Floats) -> tuple[str, Floats]:
    sums, seen = _before(ys)
    shape, strength = sums + ys.mean(), seen + 1
    choose = gammaln(shape + ys) - gammaln(shape) - gammaln(ys + 1)
    return "the running mean count", shape * np.log1p(1 / strength) + ys * np.log1p(
        strength
    ) - choose


def level(ys: Floats) -> tuple[str, Floats]:
    """The better of two, since on a time series the last value is far harder to beat."""
    sums, seen = _before(ys - ys.mean())
    misses = {
        "the running mean": ys - ys.mean() - sums / (seen + 1),
        "the last value": np.diff(ys, prepend=ys[0]),
    }
    name = min(misses, key=lambda name: float(np.mean(misses[name] ** 2)))
    variance = np.mean(misses[name] ** 2)
    return name, (np.log(2 * np.pi * variance) + misses[name] ** 2 / variance) / 2
