"""Model-written learners, for measuring detection on faults that the checks were not tuned on.

They were written from the reference's "Models" and "Learners" sections, without reading or running
the checks. `RIGHT` and `FAULTY` list (the `--model` name, a class that is made as `cls(model)`).
"""

from . import conjugate, discounted, filters, kernel, linear

_FAMILIES = {
    "ridge": linear.Ridge,
    "linear-gaussian": linear.LinearGaussian,
    "state-space": filters.Kalman,
    "kernel-gp": kernel.KernelGP,
    "beta-bernoulli": conjugate.BetaBernoulli,
    "normal-inverse-gamma": conjugate.NormalInverseGamma,
    "discounted-ridge": discounted.Discounted,
    "hmm": filters.Forward,
}

RIGHT = list(_FAMILIES.items())
FAULTY = [(name, faulty) for name, right in RIGHT for faulty in right.__subclasses__()]

__all__ = ["FAULTY", "RIGHT"]
