"""Learners of segments with changes between them, right and faulty."""

import math

import numpy as np
from scipy.special import gammaln, poch

from prequent_reference.models import Categorical, Changepoint

from .hmm import categorical, log
from .specimen import NUDGE, specimens


def log_sum(logs):
    top = logs.max()
    return float(top + math.log(np.exp(logs - top).sum()))


class StudentMixture:
    """Each width is the degrees of freedom times the square of the scale."""

    def __init__(self, log_weights, shapes, means, widths):
        self.log_weights, self.shapes = log_weights.copy(), shapes.copy()
        self.means, self.widths = means.copy(), widths

    def terms(self, y):
        peaks = gammaln(self.shapes + 0.5) - gammaln(self.shapes) - np.log(np.pi * self.widths) / 2
        tails = (self.shapes + 0.5) * np.log1p((y - self.means) ** 2 / self.widths)
        return self.log_weights + peaks - tails

    def logpdf(self, y):
        return log_sum(self.terms(y))


class RunLengths:
    """Keeps the log chance and the conjugate belief of every run length. It predicts a mixture."""

    def __init__(self, model):
        self.hazard = model.hazard
        self.prior = np.array(
            [[model.prior_mean], [model.prior_count], [model.shape], [model.scale]]
        )
        self.beliefs, self.log_weights = self.prior, np.zeros(1)

    def predict(self, x):
        means, counts, shapes, scales = self.beliefs
        return StudentMixture(self.log_weights, shapes, means, 2 * scales * (counts + 1) / counts)

    def learned(self, beliefs, y):
        means, counts, shapes, scales = beliefs
        steps = (y - means) / (counts + 1)
        scales = scales + counts * steps * (y - means) / 2
        return np.array([means + steps, counts + 1, shapes + 0.5, scales])

    def update(self, x, y):
        joint = self.predict(x).terms(y)
        grown = joint - log_sum(joint) + log(1 - self.hazard)
        self.log_weights = np.append(log(self.hazard), grown)
        self.beliefs = np.hstack([self.prior, self.learned(self.beliefs, y)])

    def posterior(self):
        return categorical(self.log_weights)


class SegmentEvidence:
    """Sums each possible last segment's evidence, times that of what came before it.

    It gives losses, and no prediction. Its arrays run from the earliest start to the latest.
    """

    def __init__(self, model):
        self.model = model
        # The mean is measured from the prior's, and `squares` is about that mean.
        self.means, self.squares, self.log_weights = np.zeros(1), np.zeros(1), np.zeros(1)
        # The log evidence of each segment so far, and log Gamma(shape + n / 2) / Gamma(shape).
        self.evidence, self.gammas = np.zeros(1), np.log([poch(model.shape, 0.5)])

    def extended(self, y):
        model, counts = self.model, np.arange(len(self.means), 0, -1)
        errors = y - model.prior_mean - self.means
        means = self.means + errors / counts
        squares = self.squares + errors**2 * (counts - 1) / counts
        share = model.prior_count / (model.prior_count + counts)
        growth = np.log1p((squares + share * counts * means**2) / (2 * model.scale))
        constant = self.gammas + (np.log(share) - counts * math.log(2 * math.pi * model.scale)) / 2
        evidence = constant - (model.shape + counts / 2) * growth
        return means, squares, evidence, self.log_weights + (evidence - self.evidence)

    def loss(self, x, y):
        return -log_sum(self.extended(y)[3])

    def update(self, x, y):
        means, squares, evidence, joint = self.extended(y)
        model, loss = self.model, -log_sum(joint)
        self.log_weights = np.append(joint + loss + log(1 - model.hazard), log(model.hazard))
        self.means, self.squares = np.append(means, 0), np.append(squares, 0)
        self.evidence = np.append(evidence, 0)
        longest = self.gammas[0] + math.log(poch(model.shape + len(means) / 2, 0.5))
        self.gammas = np.append(longest, self.gammas)
        return loss

    def update_many(self, xs, ys):
        return np.array([self.update(None, y) for y in ys])

    def posterior(self):
        return categorical(self.log_weights[::-1])


class HazardNudged(RunLengths):
    """The hazard is too small by one part in a million."""

    def __init__(self, model):
        super().__init__(model.replace(hazard=model.hazard / NUDGE))


class RateForScale(RunLengths):
    """The prior's scale is inverted, as if it were that of a Gamma law of the precision."""

    def __init__(self, model):
        super().__init__(model.replace(scale=1 / model.scale))


class MeanTakenAsKnown(RunLengths):
    """Each run's prediction leaves out the uncertainty of its mean."""

    def predict(self, x):
        means, _, shapes, scales = self.beliefs
        return StudentMixture(self.log_weights, shapes, means, 2 * scales)


class ScaleFromNewMean(RunLengths):
    """The scale is updated with the mean that has already moved."""

    def learned(self, beliefs, y):
        learned, (_, counts, _, scales) = super().learned(beliefs, y), beliefs
        learned[3] = scales + counts * (y - learned[0]) ** 2 / (2 * (counts + 1))
        return learned


class NewRunKeepsLastRow(RunLengths):
    """A new segment starts with the last row of the old one already learned."""

    def update(self, x, y):
        super().update(x, y)
        self.beliefs[:, :1] = self.learned(self.prior, y)


class Truncated(RunLengths):
    """Run lengths above 50 are dropped."""

    def update(self, x, y):
        super().update(x, y)
        kept = self.log_weights[:51]
        self.log_weights, self.beliefs = kept - log_sum(kept), self.beliefs[:, :51]


class Pruned(RunLengths):
    """A run length whose chance falls below 1e-8 is dropped for good."""

    def update(self, x, y):
        super().update(x, y)
        kept = np.where(self.log_weights < math.log(1e-8), -np.inf, self.log_weights)
        self.log_weights = kept - log_sum(kept)


class PosteriorByStart(SegmentEvidence):
    """The posterior is indexed by the segment's start, and not by its length."""

    def posterior(self):
        return Categorical(super().posterior().p[::-1])


class LikeliestRunOnly(SegmentEvidence):
    """The loss is that of the likeliest run length, and not of the mixture."""

    def loss(self, x, y):
        best = self.log_weights.argmax()
        return self.log_weights[best] - self.extended(y)[3][best]


RIGHT = specimens(Changepoint, RunLengths, SegmentEvidence)
FAULTY = (
    *specimens(Changepoint, HazardNudged, RateForScale, MeanTakenAsKnown, ScaleFromNewMean),
    *specimens(Changepoint, NewRunKeepsLastRow, Truncated, Pruned, PosteriorByStart),
    *specimens(Changepoint, LikeliestRunOnly),
)
