"""Learners that are some way into a stream."""

import numpy as np

import prequent as pq

GP = pq.SpectralGP(smoothness=1.5, noise_sd=0.3)
COINS = pq.SequenceModel(family="bernoulli", bound=2, smoothness=1)


def wave(rounds):
    random = np.random.default_rng(rounds)
    xs = random.random(rounds)
    return xs, np.sin(6 * xs) + 0.3 * random.standard_normal(rounds)


def flips(rounds):
    random = np.random.default_rng(rounds)
    return random.zipf(2, rounds), 1.0 * (random.random(rounds) < 0.6)


def signs(rounds, dim):
    random = np.random.default_rng(rounds)
    return random.uniform(-1, 1, (rounds, dim)) / dim**0.5, random.choice([-1.0, 1.0], rounds)


def sparse(rank, rounds):
    learner = pq.SparseGP(GP, rank)
    learner.update_many(*wave(rounds))
    learner.update(0.5, 0.0)
    return learner


def truncated(rank, rounds, family="bernoulli"):
    learner = pq.TruncatedPosterior(COINS.replace(family=family), rank)
    learner.update_many(*flips(rounds))
    learner.update(1, 1)
    return learner


def logistic(dim):
    return pq.LinearGibbs(loss="logistic", domain=pq.Ball(radius=3, dim=dim), penalty=0.2)


def langevin(rounds, dim, particles):
    learner = pq.Langevin(logistic(dim), particles)
    learner.catch_up(*signs(rounds, dim))
    learner.loss(np.zeros(dim), 1)
    return learner
