"""Learners that the gate must pass, and learners that it must fail.

A faulty learner is a right one with one thing changed, and its docstring says what.
"""

from . import (
    counts,
    gibbs,
    kalman,
    kernel,
    linear,
    linear_faults,
    sequence,
    spectral,
    state_faults,
)
from .specimen import Specimen

RIGHT: tuple[Specimen, ...] = (
    *linear.RIGHT,
    *kalman.RIGHT,
    *kernel.RIGHT,
    *spectral.RIGHT,
    *counts.RIGHT,
    *sequence.RIGHT,
    *gibbs.RIGHT,
)
FAULTY: tuple[Specimen, ...] = (
    *linear_faults.FAULTY,
    *state_faults.FAULTY,
    *kalman.FAULTY,
    *kernel.FAULTY,
    *spectral.FAULTY,
    *counts.FAULTY,
    *sequence.FAULTY,
    *gibbs.FAULTY,
)

__all__ = ["FAULTY", "RIGHT", "Specimen"]
