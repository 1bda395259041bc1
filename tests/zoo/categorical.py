"""Dirichlet-categorical learners, right and faulty."""

import math
from collections import Counter

import numpy as np

from prequent_reference.models import Categorical, DirichletCategorical, Marginals

from .specimen import NUDGE, specimens


class CountTable:
    """A row of counts for each context. It predicts, takes batches, and has a posterior."""

    dtype = np.int64

    def __init__(self, model):
        self.prior, self.counts = model.concentration, {}
        self.row(0)

    def row(self, x):
        return self.counts.setdefault(x, np.zeros(len(self.prior), self.dtype))

    def weights(self, x):
        return self.prior + self.counts.get(x, 0)

    def predict(self, x):
        weights = self.weights(x)
        return Categorical(weights / weights.sum())

    def update(self, x, y):
        np.add.at(self.row(x), int(y), self.dtype(1))

    def add(self, row, labels):
        np.add.at(row, labels, self.dtype(1))

    def update_many(self, xs, ys):
        xs, labels = np.asarray(xs), np.asarray(ys).astype(int)
        for x in set(xs.tolist()):
            self.add(self.row(x), labels[xs == x])

    def posterior(self):
        contexts = sorted(self.counts)
        weights = np.array([self.weights(x) for x in contexts])
        total = weights.sum(axis=1, keepdims=True)
        var = weights * (total - weights) / (total**2 * (total + 1))
        return Marginals(coordinates=contexts, mean=weights / total, var=var)


class SparseLoss:
    """Counts only the pairs of context and label that occur. It gives losses, and no prediction."""

    def __init__(self, model):
        self.prior, self.mass = model.concentration.tolist(), math.fsum(model.concentration)
        self.pairs, self.rounds = Counter(), Counter()

    def total(self, x):
        return self.mass + self.rounds[x]

    def loss(self, x, y):
        return math.log(self.total(x) / (self.prior[int(y)] + self.pairs[x, y]))

    def update(self, x, y):
        loss = self.loss(x, y)
        self.pairs[x, y] += 1
        self.rounds[x] += 1
        return loss


class RunningChances:
    """Moves each context's chances towards every label by a shrinking step. It only predicts."""

    def __init__(self, model):
        mass = model.concentration.sum()
        self.prior, self.chances = (model.concentration / mass, mass), {}

    def predict(self, x):
        return Categorical(self.chances.get(x, self.prior)[0])

    def update(self, x, y):
        chances, weight = self.chances.get(x, self.prior)
        chances = chances * (weight / (weight + 1))
        chances[int(y)] += 1 / (weight + 1)
        self.chances[x] = chances, weight + 1


class FirstEntryNudged(RunningChances):
    """The first entry of the concentration is too large by one part in a million."""

    def __init__(self, model):
        first, *rest = model.concentration
        super().__init__(model.replace(concentration=[first * NUDGE, *rest]))


class PriorNormalised(RunningChances):
    """The concentration is scaled to sum to 1."""

    def __init__(self, model):
        shares = model.concentration / model.concentration.sum()
        super().__init__(model.replace(concentration=shares))


class LabelsFromOne(RunningChances):
    """Labels are taken to start at 1, so label 0 wraps round to the last."""

    def update(self, x, y):
        super().update(x, y - 1)


class SymmetricMass(SparseLoss):
    """The prior's mass is K times its first entry, which is right only if all are equal."""

    def __init__(self, model):
        super().__init__(model)
        self.mass = model.labels * self.prior[0]


class UpdateScoresAfter(SparseLoss):
    """The loss that `update` returns is taken after learning."""

    def update(self, x, y):
        super().update(x, y)
        return self.loss(x, y)


class SharedRow(CountTable):
    """Every new context is handed the same row of counts, and not a fresh one."""

    def row(self, x):
        return self.counts.setdefault(x, super().row(0))


class ByteCounts(CountTable):
    """Counts are held in bytes, and wrap to zero at 256."""

    dtype = np.uint8


class BatchLosesRepeats(CountTable):
    """A batch counts each repeated row once, through an indexed +=."""

    def add(self, row, labels):
        row[labels] += 1


class VarianceLacksOne(CountTable):
    """The posterior variance is p (1 - p) over the total, and not over the total plus 1."""

    def posterior(self):
        law = super().posterior()
        total = np.array([[self.weights(x).sum()] for x in law.coordinates.tolist()])
        return law.replace(var=law.mean * (1 - law.mean) / total)


RIGHT = specimens(DirichletCategorical, CountTable, SparseLoss, RunningChances)
FAULTY = (
    *specimens(DirichletCategorical, FirstEntryNudged, PriorNormalised, LabelsFromOne),
    *specimens(DirichletCategorical, SymmetricMass, UpdateScoresAfter, SharedRow, ByteCounts),
    *specimens(DirichletCategorical, BatchLosesRepeats, VarianceLacksOne),
)
