"""hmmlearn 0.3.3's GaussianHMM, run on one outcome at a time from the state's present law.

prequent check examples/hmmlearn_adapter.py:Logs --model hmm     # passes
prequent check examples/hmmlearn_adapter.py:Scaling --model hmm  # passes
"""

import numpy as np
from hmmlearn.hmm import GaussianHMM

import prequent as pq


class Logs:
    implementation = "log"

    def __init__(self, model):
        self.model, self.state, self.ys = model, model.initial, []

    def chain(self, start):
        inner = GaussianHMM(self.model.states, implementation=self.implementation)
        inner.startprob_, inner.transmat_ = start, self.model.transition
        inner.means_, inner.covars_ = self.model.means[:, None], self.model.sds[:, None] ** 2
        return inner

    def loss(self, x, y):
        return -self.chain(self.state).score(np.array([[y]]))

    def update(self, x, y):
        filtered = self.chain(self.state).predict_proba(np.array([[y]]))[0]
        self.state = filtered @ self.model.transition
        self.ys.append([y])

    def posterior(self):
        return pq.Categorical(self.state)

    def smoothed(self):
        laws = self.chain(self.model.initial).predict_proba(np.array(self.ys))
        return list(map(pq.Categorical, laws))


class Scaling(Logs):
    """It raises at an outlier whose density underflows in every state, and is graded fragile."""

    implementation = "scaling"
