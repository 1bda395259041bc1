"""Halve boxes until each is bounded within the slack, worst first."""

import heapq
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from prequent_reference.exact.balls import precision

from .bounds import Bound, Bounder, Problem, centre_of


class Part(NamedTuple):
    """A box that is not yet proved, which took `depth` halvings of the whole."""

    bound: Bound
    depth: int

    @property
    def is_final(self) -> bool:
        """Whether it ends the proof, as a counterexample or as too small to halve."""
        return self.bound.violated or self.bound.axis is None

    def urgency(self) -> tuple[bool, bool, float, int]:
        """The least comes first. Following the deepest of equals gets to a pole quickly."""
        return not self.bound.violated, not self.is_final, -self.bound.upper, -self.depth


class Advance(NamedTuple):
    """The parts that are still open, and the number of boxes that were bounded."""

    parts: list[Part]
    boxes: int


def advance(problem: Problem, parts: Sequence[Part] | None, most_boxes: int) -> Advance:
    """Work on these parts, or with None on the whole box, until one is final."""
    with precision():
        bound, order, boxes = Bounder(problem), itertools.count(), 0
        if parts is None:
            parts, boxes = [Part(bound(problem.box), 0)], 1
        heap = [(p.urgency(), next(order), p) for p in parts if p.bound.upper > problem.slack]
        heapq.heapify(heap)
        while heap and boxes + 2 <= most_boxes and not heap[0][2].is_final:
            (upper, box, axis, _, _), depth = heapq.heappop(heap)[2]
            assert axis is not None
            (low, high), middle = box[axis], centre_of(box)[axis]
            for half in ((low, middle), (middle, high)):
                found = bound((*box[:axis], half, *box[axis + 1 :]))
                if found.upper > problem.slack:
                    part = Part(found._replace(upper=min(upper, found.upper)), depth + 1)
                    heapq.heappush(heap, (part.urgency(), next(order), part))
            boxes += 2
    return Advance([part for _, _, part in sorted(heap)], boxes)
