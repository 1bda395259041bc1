"""Gate a learner in any language, from the log of its predictions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from prequent_reference.exact import Enclosure
from prequent_reference.exact.joint import Gaussian
from prequent_reference.exact.stream import checked_rank
from prequent_reference.models import Floats, InputError, Integers, Model

from ..cases.files.log import Log, Logged, open_log, read_log
from ..cases.files.model_file import read_model
from ..cases.files.table import listed
from ..cases.gate.streams import is_binary
from ..engine import Claim, Comparison, Report, Result, Verdict, close, tolerances
from ..engine.claim import decisive, severity
from ..engine.codec import encode
from ..engine.comparison import finding
from ..engine.result import FORMAT
from ..engine.runner import run
from ..engine.saved import SAVE_TO
from ..engine.task import Task
from . import printing
from .driver import Track, implied_losses
from .hints import explained
from .limits import most_rows
from .subject import Target
from .yardstick import LABELS, Yardstick, shown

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
    quantities, limit = (*quantities, "loss", "logp"), most_rows(model, rank)
    table = open_log(Path(log), quantities)
    rows = read_log(table, model, quantities, limit, decimal)
    judged = _scorable(rows.predictions) if budget else rows.predictions
    if not judged:
        raise InputError(table.name, "a budget needs a loss, a p, or a mean with its var or sd")
    name = "trace.excess_loss" if budget else "trace.agreement"
    task = Task(name, model.name, partial(_judge, name, model, target, rows, exact_inputs))
    settings = {"log": str(log), "model": repr(model), "rank": rank, "budget": budget}
    settings |= {"float32": float32, "exact_inputs": exact_inputs}
    return replace(run("trace", [task], settings, save_to=save_to), scope=_scope(rows, judged))


def _scorable(predictions: list[Logged]) -> list[Logged]:
    """Those that give a loss. A mean needs a spread beside it, and a spread a mean."""
    present = {logged.quantity for logged in predictions}
    whole_law = "mean" in present and present & {"var", "sd"}
    return [p for p in predictions if whole_law or p.quantity not in ("mean", "var", "sd")]


def _scope(log: Log, judged: list[Logged]) -> tuple[str, ...]:
    def named(logged: Logged) -> str:
        labels = listed(logged.labels)
        return (
            labels
            if labels.lower().startswith(logged.quantity)
            else f"{labels} (as {logged.quantity})"
        )

    unjudged = [named(logged) for logged in log.predictions if logged not in judged]
    lines = [
        f"Columns compared with the reference: {', '.join(map(named, judged))}.",
        f"Columns ignored: {listed(log.ignored) or 'none'}.",
    ]
    if unjudged:
        lines.append(f"Only checked to be finite, as they give no loss: {', '.join(unjudged)}.")
    if log.comments:
        lines.append(f"Comment lines passed over: {log.comments:,}.")
    return tuple(lines)


def _tracks(log: Log, rows: Integers, stick: Yardstick) -> list[tuple[Track, Track]]:
    """What the log says and the rounding of it. Each further column for a quantity makes another
    track, in which it stands in for the first."""
    first: tuple[Track, Track] = ({}, {})
    others = []
    for logged, formats in zip(log.predictions, printing.output_formats(log), strict=True):
        got, stem = logged.values[rows], logged.quantity
        hidden, name = (
            printing.rounding(got, formats),
            {"sd": "var", "logp": "loss"}.get(stem, stem),
        )
        if stem == "sd":
            with np.errstate(over="ignore"):
                got, hidden = got * np.abs(got), hidden * (2 * np.abs(got) + hidden)
        if name == "var":  # Only the diagonal is logged.
            own = np.eye(got.shape[1], dtype=bool)
            got = np.where(own, got[:, None], stick.exact["var"])
            hidden = np.where(own, hidden[:, None], 0.0)
        elif name != "mean":
            got, hidden = got[:, 0] * (-1 if stem == "logp" else 1), hidden[:, 0]
        if name in first[0]:
            others.append((name, got, hidden))
        else:
            first[0][name], first[1][name] = got, hidden
    return [first, *((first[0] | {name: a}, first[1] | {name: b}) for name, a, b in others)]


def _marginal_losses(track: Track, ys: Floats) -> Floats | None:
    """A log has no covariances, so each output is scored alone."""
    if "var" not in track:
        return implied_losses(track, ys)
    if "mean" not in track:
        return None
    return implied_losses(track | {"var": track["var"] * np.eye(track["var"].shape[1])}, ys)


def _within_budget(stick: Yardstick, track: Track, slack: Track) -> Iterator[Comparison]:
    for name, values in track.items():
        flat = values.reshape(len(values), -1)
        if len(bad := np.flatnonzero(~np.isfinite(flat).all(axis=1))):
            what = f"{LABELS.get(name, name)}: got {shown(values[bad[0]])}"
            yield finding(f"{stick.place(bad[0])}, {what}", int(bad[0]) + 1)

    def compare(what: str, losses: Floats, rounding: Floats, exact: Floats) -> Comparison:
        error = stick.said.loss_error.mean() + np.nan_to_num(rounding, nan=np.inf).mean()
        reference = Enclosure.estimate(exact.mean(), error)
        return close(losses.mean(), reference, stick.target.budget or 0.0, what, scale=1.0)

    if "loss" in track:
        yield compare("mean loss", track["loss"], slack["loss"], stick.said.loss)
    with np.errstate(all="ignore"):
        losses, exact = _marginal_losses(track, stick.ys), _marginal_losses(stick.exact, stick.ys)
        if losses is None or exact is None:
            return
        # Hidden digits are taken to point away from 0 and 1, where a law has no density.
        inward: Track = {name: track[name] + slack[name] for name in track}
        if "p" in track:
            inward["p"] = track["p"] + slack["p"] * np.sign(0.5 - track["p"] + 1e-300)
        moved = _marginal_losses(inward, stick.ys)
        assert moved is not None
        rounded_away = ~np.isfinite(losses) & np.isfinite(moved)
        rounding = np.where(rounded_away, np.inf, np.abs(moved - losses))
    losses = np.where(rounded_away, moved, losses)
    yield compare("mean loss of the predicted laws", losses, rounding, exact)


def _compare(stick: Yardstick, track: Track, slack: Track, doubt: Track) -> Comparison:
    if stick.target.budget:
        return decisive(_within_budget(stick, track, slack))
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
        compared=tuple(sorted({logged.quantity for logged in log.predictions})),
        case=_saved(name, model, target, case, comparison.rounds or len(case["ys"])),
    )


def _place(lines: Integers, label: str, t: int) -> str:
    return f"line {lines[t]} (" + (f"stream {label}, " if label else "") + f"round {t + 1})"


def _badness(comparison: Comparison) -> tuple[Any, ...]:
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
