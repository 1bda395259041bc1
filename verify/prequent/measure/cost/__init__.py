"""Gate the time and memory of a round against their declared order."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from prequent_reference.models import InputError, Model
from prequent_reference.models.validation import number

from ...cases.gate.models import model_kind, pinned, some_models
from ...engine import Report
from ...engine.learners import Maker
from ...engine.runner import Progress, run
from ...engine.task import TIMEOUT, Author, Task, matches
from . import anyone


def cost(
    make: Callable[[Any], Any] | str | None = None,
    model: type[Model] | Model | str | None = None,
    *,
    time_order: float = 0,
    state_order: float = 0,
    dim_order: float | None = None,
    params: Mapping[str, Any] | None = None,
    pattern: str | None = None,
    seed: int = 0,
    timeout: float | None = TIMEOUT,
    progress: Progress | None = None,
) -> Report:
    """With no learner, judge the paper's cost claims on the three built-in ones.

    A learner's round may take t^time_order, and its state t^state_order. With `dim_order`, its
    round is also held to that power of the model's `dim`.
    """
    settings: dict[str, Any] = {"pattern": pattern, "seed": seed}
    if (make is None) != (model is None):
        raise InputError("model", "a learner and a model go together; give both or neither")
    if make is None or model is None:
        if time_order or state_order or params or dim_order is not None:
            raise InputError("learner", "orders and fields are for a learner of your own")
        from .builtin import tasks as paper_tasks

        tasks = paper_tasks(seed)
    else:
        maker, kind, fields = Maker.of(make, timeout), model_kind(model), pinned(model, params)
        orders = {"time_order": time_order, "state_order": state_order, "dim_order": dim_order}
        for name, order in orders.items():
            number(name, order or 0, 0, 4)
        example = some_models(kind, fields, 1)[0]
        tasks = [
            Task(
                "time_in_t",
                kind.name,
                partial(anyone.time_in_rounds, maker, example, time_order, seed),
            ),
            Task(
                "state_in_t",
                kind.name,
                partial(anyone.state_in_rounds, maker, example, state_order, seed),
            ),
        ]
        if dim_order is not None:
            work = partial(anyone.time_in_dim, maker, anyone.widened(example), dim_order, seed)
            tasks.append(Task("time_in_dim", kind.name, work))
        tasks = [
            Task(task.id, task.source, partial(anyone.guarded, task), Author.USER) for task in tasks
        ]
        settings |= {"learner": maker.address, "model": repr(example), **orders}
    chosen = [task for task in tasks if matches(pattern, task.id, task.source)]
    report = run("cost", chosen, settings, timeout=timeout, progress=progress)
    scope = ["Only cost was judged: no prediction was compared with a reference."]
    if make is not None and dim_order is None:
        scope.append("Its growth in the dimension was not measured; --dim-order asks for that.")
    return replace(report, scope=tuple(scope))
