"""Choose what to time: how many rounds, and on which clock.

Many short timings give a tight interval, but a short one can miss a refit that comes every thousand
rounds, or hold nothing else. So both versions first make one long run, and a block is the shortest
start of it that has the ratio of the whole.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from prequent_reference.models.validation import Floats

from .. import timing

_BLOCK_SECONDS, _FEWEST_ROUNDS, MOST_ROUNDS = 0.05, 4, 2**15
# The long run lasts between these, and until no stretch is over this share of it. One refit more or
# less then moves its ratio little.
_SHORTEST_SECONDS, _LONGEST_SECONDS, _LARGEST_SHARE = 0.75, 3.0, 1 / 15
# A block's ratio is within this factor of the long run's. Noise alone seldom parts them further.
_ALIKE = 1.08
# A block of this many times the least length is worth a second run, to see that it is needed.
_DEAR = 3
# A learner whose rounds last this many times their CPU time is waiting for something.
_WAITING = 1.2


class Timing(NamedTuple):
    """Seconds on the CPU, and those with any that were spent waiting."""

    working: float
    elapsed: float


class Block(NamedTuple):
    """The first `rounds` of a stream.

    Attributes:
        surveyed: The length of the run that it stands for.
        one_off: The share of the new side's time that one spike took, if that is large.
    """

    rounds: int
    surveyed: int
    counts_waiting: bool
    one_off: float = 0.0

    def seconds(self, taken: Timing) -> float:
        return taken.elapsed if self.counts_waiting else taken.working


# Plays so many rounds on both sides: the first of a fresh stream if told so, or else the next.
Play: TypeAlias = Callable[[int, bool], tuple[Timing, Timing]]


def choose_block(play: Play, rounds: int | None) -> Block:
    """`rounds` is the user's choice, if any."""
    enough = max(_BLOCK_SECONDS, timing.shortest_block())
    lengths, stretches = ([rounds], [play(rounds, True)]) if rounds else _long_run(play, enough)
    block = _shortest_alike(lengths, np.array(stretches), enough)
    seconds = np.array(stretches)[np.cumsum(lengths) <= block.rounds].sum(axis=0).max()
    if rounds or not (seconds > _DEAR * enough or block.one_off or block.counts_waiting):
        return block
    # The learner's own spikes come again at the same rounds, and the machine's do not.
    again = [play(length, place == 0) for place, length in enumerate(lengths)]
    return _shortest_alike(lengths, np.minimum(stretches, again), enough)


def _shortest_alike(lengths: list[int], stretches: Floats, enough: float) -> Block:
    """`stretches` is indexed by stretch, side and clock."""
    ends, totals = np.cumsum(lengths).tolist(), np.cumsum(stretches, axis=0)
    working, elapsed = totals[..., 0], totals[..., 1]
    waits = bool((elapsed[-1] > _WAITING * working[-1] + enough / 10).any())
    seconds = elapsed if waits else working
    whole_new, whole_old = seconds[-1]
    whole = Block(ends[-1], ends[-1], waits, _one_off(np.diff(seconds[:, 0], prepend=0), lengths))
    for end, (new, old) in zip(ends, seconds, strict=True):
        crossed = new * whole_old, old * whole_new
        if max(new, old) >= enough and max(crossed) <= _ALIKE * min(crossed):
            return whole._replace(rounds=end)
    return whole


def _one_off(seconds: Floats, lengths: list[int]) -> float:
    usual = np.median(seconds / lengths) * np.array(lengths)
    share = float((seconds - usual).max() / (seconds.sum() or 1.0))
    return share if share > _LARGEST_SHARE else 0.0


def _long_run(play: Play, enough: float) -> tuple[list[int], list[tuple[Timing, Timing]]]:
    """The lengths of its stretches, and their timings."""
    lengths, stretches, longest = list[int](), list[tuple[Timing, Timing]](), list[float]()
    length = _FEWEST_ROUNDS
    while length and sum(longest) < _LONGEST_SECONDS:
        stretches.append(play(length, not lengths))
        lengths.append(length)
        longest.append(float(np.max(stretches[-1])))
        if sum(longest) >= max(_SHORTEST_SECONDS, max(longest) / _LARGEST_SHARE):
            break
        length = min(sum(lengths), 2 * length) if longest[-1] < enough / 4 else length
        length = min(length, MOST_ROUNDS - sum(lengths))
    return lengths, stretches
