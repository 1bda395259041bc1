"""The spectral GP's prior in ball arithmetic: basis, eigenvalues, tail and full kernel."""

import itertools
from functools import cache

from flint import acb, arb, arb_mat

from ..models import Floats, SpectralGP
from .balls import diagonal, effort, square, within

# In two and three dimensions the kernel has no closed form. This many pairs are summed, and the
# rest is bounded.
_MOST_PAIRS = 2048


@cache
def wave_vectors(dim: int, pairs: int) -> tuple[tuple[int, ...], ...]:
    if dim == 1:
        return tuple((k,) for k in range(1, pairs + 1))
    reach = 1
    while True:
        found = sorted(
            (length, vector)
            for vector in itertools.product(range(-reach, reach + 1), repeat=dim)
            if vector > (0,) * dim and (length := sum(k * k for k in vector)) <= reach * reach
        )
        if len(found) >= pairs:
            return tuple(vector for _, vector in found[:pairs])
        reach *= 2


def decay(model: SpectralGP) -> arb:
    return 1 + 2 * arb(model.smoothness) / model.dim


def eigenvalues(model: SpectralGP, rank: int) -> list[arb]:
    power = decay(model)
    return [model.amplitude * arb(max(1, j // 2)) ** -power for j in range(1, rank + 1)]


def basis(model: SpectralGP, rank: int, xs: Floats) -> arb_mat:
    """psi_j(x_i), one row an input."""
    entries, root_two = [], arb(2).sqrt()
    for x in xs.tolist():
        row, doubled = [arb(1)], [2 * arb(value) for value in x]
        for vector in wave_vectors(model.dim, rank // 2):
            angle = sum((k * value for k, value in zip(vector, doubled, strict=True)), arb(0))
            sine, cosine = angle.sin_cos_pi()
            row += [root_two * cosine, root_two * sine]
        entries += row[:rank]
    return arb_mat(len(xs), rank, entries)


def mass_beyond(model: SpectralGP, pairs: int, power: int = 1) -> arb:
    """The sum of eigenvalue^power over the pairs after these."""
    return 2 * arb(model.amplitude) ** power * (power * decay(model)).zeta(pairs + 1)


def tail_variances(model: SpectralGP, rank: int, xs: Floats) -> list[arb]:
    """The sum over j > rank of lambda_j psi_j(x)^2."""
    whole_pairs = mass_beyond(model, rank // 2)
    if rank % 2:
        return [whole_pairs] * len(xs)
    values, last = basis(model, rank + 1, xs), eigenvalues(model, rank + 1)[-1]
    return [whole_pairs + last * square(values[i, rank]) for i in range(len(xs))]


def clausen(power: arb, turns: arb) -> arb:
    """The sum over k of cos(2 pi k turns) / k^power, for 0 < turns < 1."""
    return acb(2 * turns).exp_pi_i().polylog(power).real


def kernel(model: SpectralGP, xs: Floats, power: int = 1) -> arb_mat:
    """K_0 between all the inputs; or the kernel whose eigenvalues are raised to `power`."""
    scale, size = arb(model.amplitude) ** power, len(xs)
    variance = scale + mass_beyond(model, 0, power)
    result = arb_mat(size, size)
    if model.dim == 1:
        exponent, known = power * decay(model), {}

        def entry(i: int, j: int) -> arb:
            turns = abs(arb(float(xs[i, 0])) - float(xs[j, 0]))
            key = turns.mid().man_exp() if turns.is_exact() else (i, j, None)
            if key not in known:
                known[key] = scale * (1 + 2 * clausen(exponent, turns))
            return known[key]
    else:
        pairs = 16
        while pairs < _MOST_PAIRS * effort() and mass_beyond(model, pairs, power) > scale * 1e-24:
            pairs *= 2
        values = basis(model, 2 * pairs + 1, xs)
        weights = [value**power for value in eigenvalues(model, 2 * pairs + 1)]
        weighted = [[v * w for v, w in zip(row, weights, strict=True)] for row in values.tolist()]
        head = arb_mat(weighted) * values.transpose() if size else result
        rest = within(mass_beyond(model, pairs, power))

        def entry(i: int, j: int) -> arb:
            return head[i, j] + rest

    for i in range(size):
        for j in range(i + 1):
            result[i, j] = result[j, i] = variance if (xs[i] == xs[j]).all() else entry(i, j)
    return result


def prior_precision(model: SpectralGP, rank: int) -> arb_mat:
    return diagonal([1 / value for value in eigenvalues(model, rank)])
