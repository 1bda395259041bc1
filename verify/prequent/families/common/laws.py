"""The form of a model's predictive law: its parameters, their natural scales, and its log columns.

What is said about a stream is a `Track`, which maps each quantity to an array with a row a round:

    mean, var, p, ...   parameters of the predictive law; `var` is a matrix
    loss, loss_at       the learner's `loss`, at the observed outcome and at the probes beside it
    law, law_at         the same for the law that `predict` gave, if it has no fixed parameters
    returned            the loss that `update` returned
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from prequent_reference.exact.normal import normal_losses
from prequent_reference.models import laws
from prequent_reference.models.validation import Floats

from ...spaces import Labels, Space
from .densities import covariance, density_of, student_losses

Track: TypeAlias = dict[str, Floats]
# One round of a track.
Reading: TypeAlias = dict[str, Floats | float]
LOSSES, PROBED_LOSSES = ("loss", "returned", "law"), ("loss_at", "law_at")


@dataclass(frozen=True)
class Predictive:
    """Any law on the space. Two such are compared through their losses at several outcomes."""

    space: Space

    @property
    def columns(self) -> dict[str, int]:
        """The parameters that a log may have, each with its number of columns."""
        return dict.fromkeys(("mean", "var", "sd"), self.space.size)

    @property
    def parameters(self) -> frozenset[str]:
        """Those that fix the whole law, if any do."""
        return frozenset()

    @property
    def expected(self) -> str:
        """What `predict` should return, in words."""
        if self.space.is_discrete:
            return "a law of whole numbers, such as pq.NegativeBinomial or one from scipy.stats,"
        return "a law with a density, such as pq.Normal, pq.StudentT or one from scipy.stats,"

    def read(self, law: object, outcomes: Floats) -> Reading | None:
        """None if it is no law of this form. `outcomes` are the observed one, and any probes."""
        if isinstance(law, laws.Point):
            return {"mean": np.ravel(law.mean)} if np.size(law.mean) == self.space.size else None
        if (density := density_of(law, self.space)) is None:
            return None
        with np.errstate(all="ignore"):
            losses = density.losses(outcomes)
        return {"law": losses[0]} | ({"law_at": losses[1:]} if len(losses) > 1 else {})

    def losses(self, track: Track, ys: Floats) -> Floats | None:
        """Those of the predicted laws at the observed outcomes, if the track fixes them."""
        if self.parameters and self.parameters <= track.keys():
            with np.errstate(all="ignore"):
                return self._losses(track, ys)
        return track.get("law")

    def _losses(self, track: Track, ys: Floats) -> Floats:
        raise NotImplementedError

    def unit(self, name: str, exact: Mapping[str, Floats], resolution: float) -> Floats:
        """The natural size of a parameter. A number cannot be finer than `resolution` of itself."""
        if name == "p":  # A probability near 1 cannot hold its complement to many digits.
            return np.asarray(np.minimum(exact["p"], 1 - exact["p"]) + resolution * exact["p"])
        if name not in ("mean", "var"):
            return np.abs(exact[name])
        sds = np.sqrt(np.diagonal(exact["var"], axis1=1, axis2=2))
        if name == "var":
            return np.asarray(sds[:, :, None] * sds[:, None, :])
        spread = np.where(np.isfinite(sds), sds, exact.get("scale", np.zeros(1))[:, None])
        return np.where(np.isfinite(sds), spread, np.maximum(spread, np.abs(exact["mean"])))


@dataclass(frozen=True)
class Gaussian(Predictive):
    @property
    def parameters(self) -> frozenset[str]:
        return frozenset({"mean", "var"})

    @property
    def expected(self) -> str:
        size = self.space.size
        return "a pq.Normal" if size == 1 else f"a pq.MultivariateNormal of {size} entries"

    def read(self, law: object, outcomes: Floats) -> Reading | None:
        if isinstance(law, laws.Normal | laws.MultivariateNormal):
            fits = np.size(law.mean) == self.space.size
            return {"mean": np.ravel(law.mean), "var": covariance(law)} if fits else None
        return super().read(law, outcomes)

    def _losses(self, track: Track, ys: Floats) -> Floats:
        return normal_losses(track["mean"], track["var"], ys.reshape(track["mean"].shape))[0]


@dataclass(frozen=True)
class Labelled(Predictive):
    """`p` has a probability for each label or, if there are two, is that of a 1."""

    space: Labels

    @property
    def columns(self) -> dict[str, int]:
        return {"p": 1 if self.space.count == 2 else self.space.count}

    @property
    def parameters(self) -> frozenset[str]:
        return frozenset({"p"})

    @property
    def expected(self) -> str:
        count = self.space.count
        return "a pq.Bernoulli" if count == 2 else f"a pq.Categorical of {count} labels"

    def read(self, law: object, outcomes: Floats) -> Reading | None:
        count = self.space.count
        if isinstance(law, laws.Bernoulli | laws.Categorical | laws.Point):
            p = law.mean if isinstance(law, laws.Point) else law.p
        elif isinstance(law, laws.Normal) or (density := density_of(law, self.space)) is None:
            return None
        else:
            with np.errstate(divide="ignore"):
                p = np.exp(-density.losses(np.arange(float(count))))
        if np.size(p) != count:
            return {"p": p} if count == 2 and np.size(p) == 1 else None
        return {"p": np.ravel(p)[1] if count == 2 else p}

    def _losses(self, track: Track, ys: Floats) -> Floats:
        p = track["p"]
        chances = np.where(ys, p, 1 - p) if p.ndim == 1 else p[np.arange(len(p)), ys.astype(int)]
        return np.asarray(-np.log(chances))


@dataclass(frozen=True)
class Student(Predictive):
    @property
    def columns(self) -> dict[str, int]:
        return super().columns | dict.fromkeys(sorted(self.parameters), 1)

    @property
    def parameters(self) -> frozenset[str]:
        return frozenset({"df", "loc", "scale"})

    def _losses(self, track: Track, ys: Floats) -> Floats:
        return student_losses(track["df"], track["loc"], track["scale"], ys)

    def unit(self, name: str, exact: Mapping[str, Floats], resolution: float) -> Floats:
        return exact["scale"] if name == "loc" else super().unit(name, exact, resolution)


@dataclass(frozen=True)
class LossOnly(Predictive):
    """A model whose reference gives losses, and no moments."""

    @property
    def columns(self) -> dict[str, int]:
        return {}
