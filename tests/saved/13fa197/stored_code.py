"""The code that the cases in this folder name."""

import numpy as np

import prequent as pq

too_wide = pq.Claim("box", lambda x: (x - x**2, np.log1p(x)), over={"x": (-0.69, 5)}, slack=1e-9)
narrow = pq.Claim("proved", too_wide.sides, over={"x": (-0.68, 5)}, slack=1e-9)


class NeverLearns:
    def __init__(self, model):
        pass

    def loss(self, x, y):
        return 1.0

    def update(self, x, y):
        pass
