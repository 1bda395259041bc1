"""Gate a learner in any language, from the log of its predictions."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from prequent_reference.exact import Enclosure
from prequent_reference.exact.joint import Gaussian
from prequent_reference.exact.stream import checked_rank
from prequent_reference.models import InputError, Integers, Model

from ..cases.files.log import Log, read_log
from ..cases.files.model_file import read_model
from ..cases.gate.streams import is_binary
from ..engine import Claim, Comparison, Report, Result, Verdict, close, tolerances
from ..engine.claim import severity
from ..engine.codec import encode
from ..engine.files import SAVE_TO
from ..engine.result import FORMAT
from ..engine.runner import Task, run
from . import printing
from .driver import Track, losses_in
from .hints import explained
from .limits import most_rows
from .subject import Target
from .yardstick import Yardstick

# A saved case holds the rows up to the first bad one, if they are no more than this.
_MOST_SAVED = 20_000
_CERTIFIED_ROWS = 1000
_STATEMENTS = {
    "trace.agreement": "Every logged prediction is the reference's, to the digits printed.",
    "trace.excess_loss": "The mean logged loss is within the declared budget of the reference's.",
}


def trace(
    log: str | Path,
    model: Model | str | Path,
    *,
    rank: int | None = None,
    budget: float | None = None,
    float32: bool = False,
    exact_inputs: bool = False,
    decimal: str | None = None,
    save_to: str | Path | None = SAVE_TO,
) -> Report:
    """`model` is a model, or the path of a model file. docs/traces.md describes the log."""
    model = model if isinstance(model, Model) else read_model(Path(model))
    target = Target(rank=checked_rank(model, rank), budget=budget, float32=float32)
    quantities = ("mean", "var", "sd") if isinstance(model, Gaussian) else ("p",) * is_binary(model)
    rows = read_log(
        Path(log), model, (*quantities, "loss", "logp"), most_rows(model, rank), decimal
    )
    if budget and not (rows.said.keys() & {"p", "loss", "logp"} or len(rows.said) > 1):
        raise InputError(str(log), "a budget needs a loss, a p, or a mean with its var or sd")
    name = "trace.excess_loss" if budget else "trace.agreement"
    task = Task(name, model.name, partial(_judge, name, model, target, rows, exact_inputs))
    settings = {"log": str(log), "model": repr(model), "rank": rank, "budget": budget}
    return run(
        "trace",
        [task],
        settings | {"float32": float32, "exact_inputs": exact_inputs},
        save_to=save_to,
    )


def _tracks(log: Log, rows: Integers, stick: Yardstick) -> list[tuple[Track, Track]]:
    """What the log says and the rounding of it. Two columns for one quantity make two tracks."""
    formats = printing.output_formats(log)
    tracks: list[tuple[Track, Track]] = [({}, {})]
    for stem, values in log.said.items():
        got, hidden = values[rows], printing.rounding(values[rows], formats[stem])
        name = {"sd": "var", "logp": "loss"}.get(stem, stem)
        if stem == "sd":
            got, hidden = got * np.abs(got), hidden * (2 * np.abs(got) + hidden)
        if name == "var":  # Only the diagonal is logged.
            own = np.eye(got.shape[1], dtype=bool)
            got, hidden = np.where(own, got[:, None], stick.exact["var"]), own * hidden[:, None]
        elif name != "mean":
            got, hidden = got[:, 0] * (-1 if stem == "logp" else 1), hidden[:, 0]
        if name in tracks[-1][0]:
            tracks.append(({}, {}))
        tracks[-1][0][name], tracks[-1][1][name] = got, hidden
    return tracks


def _compare(stick: Yardstick, track: Track, slack: Track, doubt: Track) -> Comparison:
    if stick.target.budget:
        losses, said = losses_in(track, stick.ys), stick.said
        if losses is None:
            return Comparison(0.0, 1.0)
        reference = Enclosure.estimate(said.loss.mean(), said.loss_error.mean())
        return close(losses.mean(), reference, stick.target.budget, "mean loss", scale=1.0)
    comparison = stick.against_reference(track, slack=slack, doubt=doubt)
    if comparison.verdict == Verdict.HOLDS:
        coarsest = max(float(np.median(slack[name] / stick.unit(name))) for name in track)
        if coarsest > tolerances.COARSEST_LOG:
            return Comparison(
                1.0, 1.0, np.inf, "too few digits are printed to tell right from wrong"
            )
        return comparison
    comparison = explained(comparison, stick, track, slack)
    if comparison.verdict == Verdict.UNDECIDED and doubt:
        # A known mistake that fits to the last digit shows that the inputs were not rounded.
        sharp = stick.against_reference(track, slack=slack)
        if sharp.verdict == Verdict.VIOLATED and "hint:" in comparison.note:
            return explained(sharp, stick, track, slack)
        advice = (
            "the inputs have fewer digits than the predictions: print more, or pass --exact-inputs"
        )
        return replace(comparison, note=f"{comparison.note}\n{advice}")
    return comparison


def _judge(name: str, model: Model, target: Target, log: Log, exact_inputs: bool) -> Result:
    inputs, worst = printing.InputRounding(log, exact_inputs or bool(target.budget)), None
    for label, rows in log.streams.items():
        whole = len(rows) == len(log.ys)
        xs, ys = (log.xs, log.ys) if whole else (log.xs[rows], log.ys[rows])
        quick, place = len(log.ys) > _CERTIFIED_ROWS, partial(_place, log.lines[rows], label)
        stick = Yardstick(model, xs, ys, target, quick, place)
        effect = printing.input_effect(stick, inputs.surely)
        for track, hidden in _tracks(log, rows, stick):
            slack, doubt = {k: hidden[k] + effect.get(k, 0.0) for k in track}, {}
            if (
                inputs.perhaps != inputs.surely
                and stick.against_reference(track, slack=slack).verdict != Verdict.HOLDS
            ):
                doubt = printing.input_effect(stick, inputs.perhaps)
            comparison = _compare(stick, track, slack, doubt)
            if worst is None or _badness(comparison) > _badness(worst[0]):
                worst = (
                    comparison,
                    {"xs": xs, "ys": ys, "said": track, "slack": slack, "doubt": doubt},
                )
        if worst and worst[0].verdict == Verdict.VIOLATED:
            break
    assert worst is not None
    comparison, case = worst
    return Result(
        id=name,
        source=model.name,
        statement=_STATEMENTS[name],
        verdict=comparison.verdict,
        cases=len(log.ys),
        ratio=max(0.0, comparison.ratio),
        detail=comparison.note,
        case=_saved(name, model, target, case, comparison.rounds or len(case["ys"])),
    )


def _place(lines: Integers, label: str, t: int) -> str:
    return f"line {lines[t]} (" + (f"stream {label}, " if label else "") + f"round {t + 1})"


def _badness(comparison: Comparison) -> tuple[bool, bool, float]:
    return comparison.verdict == Verdict.VIOLATED, *severity(comparison)


def _saved(
    name: str, model: Model, target: Target, case: dict[str, Any], rounds: int
) -> dict[str, Any] | None:
    if rounds > _MOST_SAVED:
        return None
    cut = {
        key: {k: v[:rounds].tolist() for k, v in value.items()}
        if isinstance(value, dict)
        else value[:rounds].tolist()
        for key, value in case.items()
    }
    origin = {"kind": "trace", "target": vars(target)}
    return {
        "format": FORMAT,
        "id": name,
        "origin": origin,
        "arguments": encode({"model": model} | cut),
    }


def find(name: str, origin: dict[str, Any]) -> Claim:
    """The claim that a saved piece of a log belongs to."""
    try:
        target, statement = Target(**origin["target"]), _STATEMENTS[name]
    except (KeyError, TypeError) as error:
        raise InputError("case", f"names an unknown check or target: {error}") from None

    def sides(model: Model, xs: Any, ys: Any, said: Any, slack: Any, doubt: Any) -> Comparison:
        tracks = ({k: np.array(v) for k, v in part.items()} for part in (said, slack, doubt))
        return _compare(Yardstick(model, *model.rows(xs, ys), target), *tracks)

    return Claim(id=name, statement=statement, sides=sides, examples=[{}])
