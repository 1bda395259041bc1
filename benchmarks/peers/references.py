"""The references against mpmath, which is asked for the same 21 digits and gives no error bound."""

import mpmath as mp
import numpy as np
from contest import Contest

import prequent as pq

mp.mp.dps = 21


def _contest(work, ours, theirs) -> Contest:
    return Contest(work, "mpmath", ours, theirs, tolerance=1e-15, goal=5)


def normalisers() -> Contest:
    model = pq.SequenceModel(family="bernoulli", bound=2, smoothness=1)
    ys = np.random.default_rng(0).binomial(1, 0.7, 30).tolist()

    def theirs():
        ends = [1 / (1 + mp.exp(side)) for side in (2, -2)]
        masses = [
            mp.betainc(0.5 + sum(ys[:n]), 0.5 + n - sum(ys[:n]), *ends) for n in range(len(ys) + 1)
        ]
        return [mp.log(masses[n] / masses[n + 1]) for n in range(len(ys))]

    return _contest(
        "Truncated conjugate losses, 30 rounds",
        lambda: pq.exact.losses(model, [1] * 30, ys),
        theirs,
    )


def gp_evidence() -> Contest:
    model, random = pq.SpectralGP(smoothness=1.75, noise_sd=0.25), np.random.default_rng(0)
    xs, ys = random.random(16).tolist(), random.standard_normal(16).tolist()

    def theirs():
        cov = mp.eye(len(xs)) * (1 + 2 * mp.zeta(4.5) + 0.0625)
        for i, j in zip(*np.tril_indices(len(xs), -1), strict=True):
            angle = 2 * mp.pi * abs(mp.mpf(xs[i]) - xs[j])
            cov[int(i), int(j)] = cov[int(j), int(i)] = 1 + 2 * mp.clcos(4.5, angle).real
        fit = (mp.matrix(ys).T * mp.lu_solve(cov, ys))[0]
        return (len(xs) * mp.log(2 * mp.pi) + mp.log(mp.det(cov)) + fit) / 2

    return _contest(
        "Full GP evidence, 16 rounds", lambda: pq.exact.total_loss(model, xs, ys), theirs
    )


def gibbs_integral() -> Contest:
    model = pq.LinearGibbs(loss="logistic", domain=pq.Ball(radius=2, dim=1), penalty=0.125)
    random = np.random.default_rng(0)
    xs, ys = random.uniform(-1, 1, 30).tolist(), random.choice([-1.0, 1.0], 30).tolist()

    def density(theta):
        fit = mp.fsum(mp.log1p(mp.exp(-x * y * theta)) for x, y in zip(xs, ys, strict=True))
        return mp.exp(20 - fit - 30 * theta**2 / 16)

    def theirs():
        return 20 - mp.log(mp.quad(density, [-2, 0, 2]) / 4)

    return _contest(
        "Logistic Gibbs integral, 30 rounds", lambda: pq.exact.total_loss(model, xs, ys), theirs
    )
