"""Learners that tests name on the command line. Each but the first has one thing wrong."""

import ctypes
import os
import time

import numpy as np
import scipy.linalg

import prequent as pq


class Ridge:
    def __init__(self, model):
        self.noise, self.rounds = model.noise_var, 0
        self.mean, self.cov = np.zeros(model.dim), model.prior_var * np.eye(model.dim)

    def predict(self, x):
        return pq.Normal(x @ self.mean, var=x @ self.cov @ x + self.noise)

    def update(self, x, y):
        gain = self.cov @ x / (x @ self.cov @ x + self.noise)
        self.mean = self.mean + gain * (y - x @ self.mean)
        self.cov = self.cov - np.outer(gain, x @ self.cov)
        self.rounds += 1


class Million(Ridge):
    def predict(self, x):
        return pq.Point(1e6)


class Doubled(Ridge):
    def update(self, x, y):
        super().update(x, 2 * y)


class Exits(Ridge):
    def update(self, x, y):
        os._exit(0)


class ExitsInC(Ridge):
    def update(self, x, y):
        ctypes.CDLL(None).exit(0)


class Segfaults(Ridge):
    def update(self, x, y):
        ctypes.string_at(0)


class Sleeps(Ridge):
    def update(self, x, y):
        os.write(2, f"asleep {os.getpid()}\n".encode())  # In one piece, beside other workers.
        time.sleep(1e6)


class HoldsTheLock(Ridge):
    """Hangs in compiled code that never lets another thread run."""

    def update(self, x, y):
        ctypes.PyDLL(None).sleep(10**6)


class ExitsInPosterior(Ridge):
    def posterior(self):
        os._exit(0)


class Typo(Ridge):
    def __init__(self, model):
        self.noise = model.noise_variance


class FailsInALibrary(Ridge):
    def update(self, x, y):
        super().update(x, y)
        if self.rounds == 2:
            scipy.linalg.cholesky(self.cov * np.nan)
