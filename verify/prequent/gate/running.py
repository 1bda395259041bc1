"""Run the checks on a learner: all at once, or as pytest items."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from prequent_reference.exact.stream import checked_rank
from prequent_reference.models import (
    BetaBernoulli,
    InputError,
    LinearGibbs,
    Model,
    SequenceModel,
    StateSpace,
)

from ..cases.files.log import open_log, read_log
from ..cases.gate.models import model_kind, pinned, some_models
from ..engine import Claim, Report, Result, Verdict
from ..engine.codec import decode
from ..engine.learners import Maker
from ..engine.runner import Progress, run
from ..engine.saved import SAVE_TO
from ..engine.search import rerun, search
from ..engine.task import TIMEOUT, Author, Task, matches
from .checks import CHECKS
from .limits import most_rows
from .scope import asked_by, scope_of
from .subject import GRADES, Subject, Target

Make = Callable[[Any], Any] | str


def subject_of(
    make: Make,
    model: type[Model] | Model | str,
    params: Mapping[str, Any] | None = None,
    stream: tuple[Any, Any] | None = None,
    deep: bool = False,
    timeout: float | None = TIMEOUT,
    **target: Any,
) -> Subject:
    """Everything that can be wrong with the request is found here, before any check runs."""
    kind, fields = model_kind(model), pinned(model, params)
    if stream is not None:
        fields = _fitted(kind, fields, np.shape(stream[0][0]) if len(stream[0]) else ())
    subject = Subject(
        make=Maker.of(make, timeout), kind=kind, target=Target(**target), params=fields, deep=deep
    )
    example = some_models(kind, fields, 4)[0]
    rank = checked_rank(example, subject.target.rank)
    unreferenced = subject.target.contracts_only and kind is LinearGibbs
    limit = 10**6 if unreferenced else most_rows(example, rank)
    if stream is None:
        return subject
    xs, ys = example.rows(*stream)
    if not 0 < len(ys) <= limit:
        raise InputError("stream", f"needs from 1 to {limit:,} rows, got {len(ys):,}")
    return replace(subject, stream={"model": example, "xs": xs.tolist(), "ys": ys.tolist()})


def _fitted(kind: type[Model], fields: dict[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    """The sizes of the user's inputs become those of the models."""
    if kind in (BetaBernoulli, SequenceModel):
        return fields
    sizes = {"dim": shape[-1] if shape else 1}
    if kind is StateSpace:
        sizes["outputs"] = shape[0] if len(shape) > 1 else 1
    return sizes | fields


def own_stream(
    path: Path, model: Model | str, params: Mapping[str, Any], rank: int | None, decimal: str | None
) -> tuple[Any, Any]:
    """A user's stream, from a file with columns x and y."""
    kind, table = model_kind(model), open_log(path)
    inputs, outputs = (
        max(1, sum(bool(re.fullmatch(rf"{stem}_?\d+", name)) for name in table.names))
        for stem in "xy"
    )
    fields = _fitted(kind, pinned(model, params), (outputs, max(1, inputs // outputs)))
    example = some_models(kind, fields, 4)[0]
    log = read_log(table, example, (), most_rows(example, rank), decimal)
    if len(log.streams) > 1:
        raise InputError(table.name, "has several streams, and check plays one")
    return log.xs, log.ys


def _judge(subject: Subject, name: str, seed: int) -> Result:
    check = CHECKS[name]
    if reason := check.obstacle(subject):
        skipped = Result(id=name, verdict=Verdict.SKIPPED, detail=reason)
        return replace(skipped, source=subject.kind.name, statement=check.statement)
    if name == "stress" and subject.target.stress is None:
        return _graded(subject, seed)
    result = search(check.claim(subject), subject.origin(), seed, subject.deep)
    if result.verdict != Verdict.VIOLATED or result.case is None or not check.shrink:
        return result
    # Cut the case at its first bad round, and look for a known mistake.
    claim, case = check.claim(replace(subject, explain=True)), decode(result.case["arguments"])
    whole = claim.judge(lambda: case)
    cut = rerun(claim, subject.origin(), case | {k: case[k][: whole.rounds] for k in ("xs", "ys")})
    if cut.verdict == whole.verdict == Verdict.VIOLATED:
        hints = [line for line in whole.note.splitlines() if line.startswith("hint")]
        lines = [line for line in cut.detail.splitlines() if not line.startswith("hint")]
        return replace(result, case=cut.case, detail="\n".join(lines + hints))
    return replace(result, detail=whole.note) if whole.verdict == Verdict.VIOLATED else result


def _graded(subject: Subject, seed: int) -> Result:
    """With no grade asked for, say which one the learner earns. That is news, and no verdict."""

    def attempt(name: str, grade: str | None) -> Result:
        asked = replace(subject, target=replace(subject.target, stress=grade))
        claim = replace(CHECKS[name].claim(asked), shrink=False)
        return search(claim, asked.origin(), seed, subject.deep)

    for grade in GRADES:
        if (result := attempt("stress", grade)).verdict != Verdict.VIOLATED:
            break
    else:
        grade = "fragile"
    if result.trouble or result.verdict == Verdict.SKIPPED:
        return result
    news = replace(result, verdict=Verdict.SKIPPED, ratio=None, case=None, crash="", fatal=False)
    if result.verdict == Verdict.UNDECIDED:
        return replace(news, detail=f"no grade: {result.detail}", compared=())
    if grade == "fragile" and attempt("agreement", None).verdict == Verdict.VIOLATED:
        detail = "no grade: it is wrong on well-conditioned data; see agreement"
        return replace(news, detail=detail, compared=())
    detail = f"graded {grade}; a grade is judged only if --stress asks for one"
    return replace(news, detail=detail, figures={"grade": grade})


def _run(
    subject: Subject, pattern: str | None, names: list[str], seed: int, **options: Any
) -> Report:
    leader = next((name for name in names if not CHECKS[name].obstacle(subject)), None)
    tasks = [
        Task(
            name,
            subject.kind.name,
            partial(_judge, subject, name, seed),
            Author.LEARNER,
            asked_by(subject.target, name),
            leads=name == leader,
        )
        for name in names
    ]
    origin = subject.origin()
    settings = {"learner": origin["learner"], "model": origin["model"], **origin["target"]}
    params = {name: repr(value) for name, value in subject.params.items()}
    settings |= {"params": params, "pattern": pattern, "seed": seed, "deep": subject.deep}
    report = run("check", tasks, settings, **options)
    return replace(report, scope=scope_of(subject.target, report))


def check(
    make: Make,
    model: type[Model] | Model | str,
    *,
    rank: int | None = None,
    budget: float | None = None,
    w2_budget: float | None = None,
    contracts_only: bool = False,
    float32: bool = False,
    stress: str | None = None,
    params: Mapping[str, Any] | None = None,
    stream: tuple[Any, Any] | None = None,
    pattern: str | None = None,
    seed: int = 0,
    deep: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    timeout: float | None = TIMEOUT,
    save_to: str | Path | None = SAVE_TO,
    progress: Progress | None = None,
) -> Report:
    """Gate the learners that `make(model)` returns. docs/gate.md explains the options.

    `model` is a class or a name, for which models are drawn, or one model to use throughout.
    """
    target = {"rank": rank, "budget": budget, "w2_budget": w2_budget, "stress": stress}
    subject = subject_of(
        make,
        model,
        params,
        stream,
        deep,
        timeout,
        contracts_only=contracts_only,
        float32=float32,
        **target,
    )
    names = [name for name in CHECKS if matches(pattern, name)]
    return _run(
        subject,
        pattern,
        names,
        seed,
        jobs=jobs,
        scheduler=scheduler,
        timeout=timeout,
        save_to=save_to,
        progress=progress,
    )


def parametrize_with_checks(
    make: Make,
    model: type[Model] | Model | str,
    *,
    expected_failures: Mapping[str, str] | None = None,
    seed: int = 0,
    timeout: float | None = TIMEOUT,
    save_to: str | Path | None = SAVE_TO,
    **options: Any,
) -> Any:
    """A pytest mark that gives a test one `check` to call for each check.

    `expected_failures` maps a check's name to a reason. Such a check must then be violated.
    The other options are those of `check`.
    """
    import pytest

    subject = subject_of(make, model, timeout=timeout, **options)
    expected = dict(expected_failures or {})
    for name, reason in expected.items():
        if name not in CHECKS or not (isinstance(reason, str) and reason.strip()):
            problem = f"{name!r} must be one of {', '.join(CHECKS)}, with a reason"
            raise InputError("expected_failures", problem)

    def perform(name: str) -> Result:
        __tracebackhide__ = True
        folder = None if name in expected else save_to
        report = _run(subject, None, [name], seed, timeout=timeout, save_to=folder)
        if not report.complete:
            raise KeyboardInterrupt
        (result,) = report.results
        if result.verdict == Verdict.VIOLATED:
            raise AssertionError(str(result))
        if result.verdict == Verdict.SKIPPED and name not in expected:
            pytest.skip(result.detail)
        if result.verdict == Verdict.UNDECIDED:
            pytest.fail(str(result), pytrace=False)
        return result

    def marks(name: str) -> list[Any]:
        failure = partial(pytest.mark.xfail, strict=True, raises=AssertionError)
        return [failure(reason=expected[name])] if name in expected else []

    items = [pytest.param(partial(perform, name), id=name, marks=marks(name)) for name in CHECKS]
    return pytest.mark.parametrize("check", items)


def find(name: str, origin: dict[str, Any], learner: str) -> Claim:
    """The claim that a saved case belongs to."""
    try:
        target, kind, check = Target(**origin["target"]), model_kind(origin["model"]), CHECKS[name]
    except (KeyError, TypeError) as error:
        raise InputError("case", f"names an unknown check, model or target: {error}") from None
    make = Maker.at(learner)
    make.load()
    return check.claim(Subject(make=make, kind=kind, target=target, explain=True, deep=True))
