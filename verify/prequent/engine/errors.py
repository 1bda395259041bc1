"""Say where an error came from, in the frames that its owner can act on."""

import itertools
import traceback
from collections.abc import Sequence
from pathlib import Path

import hypothesis

import prequent_reference
from prequent_reference.models.validation import InputError

_OURS = (str(Path(__file__).parents[1]), *prequent_reference.__path__, *hypothesis.__path__)
_MOST_FRAMES, _MOST_TEXT = 5, 600


class CodeError(InputError):
    """The user's code failed before any task began. A command still writes its reports."""


class ModelFault(CodeError):
    """The user's own model is at fault, and not the learner."""


def describe_error(error: BaseException) -> str:
    """The exception, and the places that it passed through."""
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    if len(message) > _MOST_TEXT:
        message = message[:_MOST_TEXT] + " ..."
    if isinstance(error, SyntaxError):  # Its message has the place.
        return message
    return "\n".join([message, *trail_of(error)])


def trail_of(error: BaseException) -> list[str]:
    return trail(traceback.extract_tb(error.__traceback__))


def trail(frames: Sequence[traceback.FrameSummary]) -> list[str]:
    """The last line reached in the user's file, and then in each library that it called."""
    theirs = [frame for frame in frames if not _is_ours(frame)]
    shown = [list(group)[-1] for _, group in itertools.groupby(theirs, _package)] or frames[-3:]
    if len(shown) > _MOST_FRAMES:
        shown = [*shown[:2], *shown[2 - _MOST_FRAMES :]]
    return [
        f"  at {frame.filename}:{frame.lineno}, in {frame.name}"
        + (f": {frame.line}" if frame.line else "")
        for frame in shown
    ]


def _is_ours(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    standard = (
        path.is_relative_to(Path(traceback.__file__).parent) and "site-packages" not in path.parts
    )
    return standard or frame.filename.startswith("<") or any(map(path.is_relative_to, _OURS))


def _package(frame: traceback.FrameSummary) -> tuple[str, ...]:
    parts = Path(frame.filename).parts
    return parts[: parts.index("site-packages") + 2] if "site-packages" in parts else parts
