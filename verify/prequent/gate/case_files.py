"""Hard streams as files, for a program in any language to replay."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from prequent_reference.models import BetaBernoulli, LinearGibbs, Model, SequenceModel

from ..cases.files.log import column_names
from ..cases.files.model_file import model_text
from ..cases.gate import models, streams
from ..engine import tolerances
from .limits import most_rows

_ROUNDS, _QUIET_ROUNDS = 60, 10_000


def case_files(kind: type[Model], params: Mapping[str, Any], seed: int) -> dict[str, str]:
    """File names and their text: NAME.csv has t, the inputs and y, and NAME.toml the model."""
    drawn = models.some_models(kind, params, len(streams.SHAPES), seed)
    whole, files = kind in (BetaBernoulli, SequenceModel), {}
    for k, shape in enumerate(streams.SHAPES):
        if whole and shape in ("collinear", "offset", "rescaled"):
            continue
        model, rounds = drawn[k % len(drawn)], _ROUNDS
        if shape in ("constant", "silent"):
            rounds = min(_QUIET_ROUNDS, most_rows(model, None) // 20)
        if isinstance(model, LinearGibbs) and model.dim > 1 and model.delta:
            rounds = 8  # As far as the reference is certified across kinks.
        xs, ys = streams.synthesise(model, shape, rounds, np.random.default_rng([seed, k]))
        case = streams.tamed(model, xs.tolist(), ys.tolist(), tolerances.WELL_CONDITIONED)
        header = ["t", *column_names("x", xs[0].size), *column_names("y", ys[0].size)]
        rows: Iterable[list[Any]] = (
            [t, *np.ravel(x).tolist(), *np.ravel(y).tolist()]
            for t, (x, y) in enumerate(zip(case["xs"], case["ys"], strict=True), start=1)
        )
        files[f"{shape}.csv"] = "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])
        files[f"{shape}.toml"] = model_text(model)
    return files
