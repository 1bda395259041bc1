"""Filters and smoothers of a hidden Markov chain, right and faulty."""

import math

import numpy as np

from prequent_reference.models import Categorical, HiddenMarkov

from .specimen import NUDGE, specimens

log_sum = np.logaddexp.reduce


def log(chances):
    with np.errstate(divide="ignore"):
        return np.log(chances)


def log_densities(y, means, sds):
    return -(((y - means) / sds) ** 2 + math.log(2 * math.pi)) / 2 - np.log(sds)


def categorical(logs):
    weights = np.exp(logs - logs.max())
    return Categorical(weights / weights.sum())


class NormalMixture:
    def __init__(self, log_weights, means, sds):
        self.log_weights, self.means, self.sds = log_weights.copy(), means, sds

    def logpdf(self, y):
        return float(log_sum(self.log_weights + log_densities(y, self.means, self.sds)))


class LogForward:
    """The forward algorithm on logarithms. It predicts a mixture, and has a posterior."""

    def __init__(self, model):
        self.model, self.belief, self.moves = model, log(model.initial), log(model.transition)

    def predict(self, x):
        return NormalMixture(self.belief, self.model.means, self.model.sds)

    def filtered(self, y):
        joint = self.belief + log_densities(y, self.model.means, self.model.sds)
        joint -= joint.max()
        return joint - log_sum(joint)

    def update(self, x, y):
        self.last = self.filtered(y)
        self.belief = log_sum(self.last[:, None] + self.moves, axis=0)

    def posterior(self):
        return categorical(self.belief)


class ForwardBackward(LogForward):
    """The forward algorithm on logarithms, with a backward pass that smooths."""

    def __init__(self, model):
        super().__init__(model)
        self.history = []

    def update(self, x, y):
        super().update(x, y)
        self.history.append((self.last, float(y)))

    def earlier(self, later):
        return log_sum(self.moves + later, axis=1)

    def smoothed(self):
        future, laws = np.zeros(self.model.states), []
        for filtered, y in reversed(self.history):
            joint = filtered + future
            laws.append(categorical(joint))
            later = future - joint.max() + log_densities(y, self.model.means, self.model.sds)
            future = self.earlier(later)
        return laws[::-1]


class ScaledForward:
    """The forward algorithm on chances, with a scale for each state. It gives only losses.

    The chance of a state is belief * exp(scales). One scale for all would round a very unlikely
    state to 0, for good if no other state leads to it.
    """

    def __init__(self, model):
        self.model, self.belief, self.scales = model, model.initial, np.zeros(model.states)

    def levels(self, y):
        levels = self.scales + log_densities(y, self.model.means, self.model.sds)
        return np.where(self.belief > 0, levels, -np.inf)

    def loss(self, x, y):
        levels = self.levels(y)
        return -levels.max() - math.log(self.belief @ np.exp(levels - levels.max()))

    def update(self, x, y):
        loss, levels, transition = self.loss(x, y), self.levels(y), self.model.transition
        levels -= levels.max()
        levels += log(self.belief) - math.log(self.belief @ np.exp(levels))
        sources = np.where(transition > 0, levels[:, None], -np.inf)
        self.scales = np.nan_to_num(sources.max(axis=0), neginf=0)
        self.belief = (transition * np.exp(sources - self.scales)).sum(axis=0)
        return loss

    def update_many(self, xs, ys):
        return np.array([self.update(None, y) for y in ys])


class SdsNudged(LogForward):
    """The standard deviations are too large by one part in a million."""

    def __init__(self, model):
        super().__init__(model.replace(sds=model.sds * NUDGE))


class TransposedTransition(LogForward):
    """The transition is read from column to row."""

    def __init__(self, model):
        super().__init__(model)
        self.moves = self.moves.T


class MovesBeforeFirst(LogForward):
    """The chain takes a step before the first observation."""

    def __init__(self, model):
        super().__init__(model)
        self.belief = log(model.initial @ model.transition)


class ZerosFloored(LogForward):
    """Zeros in the transition are raised to 1e-12, so that they have a logarithm."""

    def __init__(self, model):
        super().__init__(model)
        self.moves = np.log(np.maximum(model.transition, 1e-12))


class DensitiesUnderflow(LogForward):
    """Densities are floored at 1e-300 in the update, so an outlier favours no state."""

    def filtered(self, y):
        densities = np.exp(log_densities(y, self.model.means, self.model.sds))
        joint = self.belief + np.log(np.maximum(densities, 1e-300))
        return joint - log_sum(joint)


class FilteredForNext(LogForward):
    """The posterior is of the state at the last observation, and not at the next."""

    def posterior(self):
        return categorical(getattr(self, "last", self.belief))


class BackwardTransposed(ForwardBackward):
    """The backward pass multiplies by the transition on the same side as the forward pass."""

    def earlier(self, later):
        return log_sum(self.moves.T + later, axis=1)


class SdsAsVariances(ScaledForward):
    """The standard deviations are read as variances."""

    def __init__(self, model):
        super().__init__(model.replace(sds=np.sqrt(model.sds)))


class PiLeftOut(ScaledForward):
    """The loss lacks the constant log(2 pi) / 2."""

    def loss(self, x, y):
        return super().loss(x, y) - math.log(2 * math.pi) / 2


RIGHT = specimens(HiddenMarkov, LogForward, ForwardBackward, ScaledForward)
FAULTY = (
    *specimens(HiddenMarkov, SdsNudged, TransposedTransition, MovesBeforeFirst, ZerosFloored),
    *specimens(HiddenMarkov, DensitiesUnderflow, stress="ordinary"),
    *specimens(HiddenMarkov, FilteredForNext, BackwardTransposed),
    *specimens(HiddenMarkov, SdsAsVariances, PiLeftOut),
)
