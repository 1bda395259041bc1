"""Put the blocks of a logistic stream together again."""

import math
from collections.abc import Iterator

import numpy as np
from flint import arb

from ...models import Floats, InputError, Logistic
from ..balls import precision
from ..enclosure import Enclosure
from ..forecasts import Forecasts, batch_loss, falls, forecasts
from . import certified, grid, sampled
from .blocks import Block, blocks_of

# The most rows in a block, by its rank, for which a grid takes under a minute.
_GRID_ROWS = {1: 1_000_000, 2: 50_000, 3: 1000}
MOST_SAMPLED_ROWS = 5000
# Grid points times rows, for a few seconds of ball arithmetic.
_CERTIFIED_WORK = 3e6


def _signed(model: Logistic, xs: Floats, ys: Floats, block: Block) -> Floats:
    """The block's rows as `laplace` takes them."""
    scales = math.sqrt(model.prior_var) * (2 * ys[block.rounds] - 1)
    return np.asarray(xs[block.rounds] @ block.basis * scales[:, None])


def _has_grid(block: Block) -> bool:
    return len(block.rounds) <= _GRID_ROWS.get(block.rank, 0)


def is_sampled(xs: Floats) -> bool:
    """Whether some of the reference for these inputs is only a Monte Carlo estimate."""
    return not all(map(_has_grid, blocks_of(xs)))


def _chances(block: Block, rows: Floats) -> tuple[Floats, Floats, Floats]:
    try:
        if _has_grid(block):
            return grid.chances(rows)
    except grid.TooFine:
        pass
    if len(rows) > MOST_SAMPLED_ROWS:
        problem = (
            f"these inputs are too dense for a grid, and then the limit is {MOST_SAMPLED_ROWS:,}"
        )
        raise InputError("xs", f"{problem} rows; got {len(rows):,}")
    return sampled.chances(rows)


@forecasts.register
def _forecasts(
    model: Logistic, xs: Floats, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    (observed, other), error = np.full((2, len(ys)), 0.5), np.zeros(len(ys))
    blocks = blocks_of(xs)
    for block in blocks:
        answers = _chances(block, _signed(model, xs, ys, block))
        observed[block.rounds], other[block.rounds], error[block.rounds] = answers
    loss = np.log1p(other / observed)
    result = Forecasts(
        loss=loss,
        loss_error=error * np.minimum(1, other / observed) + 1e-15 * loss,
        parameters={"p": np.asarray(np.where(ys, observed, other))},
        error=error,
        condition=np.ones(len(ys)),
        rigorous=False,
    )
    if quick:
        return result
    with precision():
        rules = list(_rules(model, xs, ys, blocks, loss))
        if len(rules) < len(blocks) or not certified.are_exact(xs, blocks):
            return result
        losses = np.full(len(ys), arb(2).log(), dtype=object)
        for block, rule in zip(blocks, rules, strict=True):
            losses[block.rounds] = falls(rule.log_evidences())
        return result.certified_by(losses)


def _rules(
    model: Logistic, xs: Floats, ys: Floats, blocks: list[Block], losses: Floats
) -> Iterator[certified.Rule]:
    """For as many of the blocks as can be afforded."""
    work = 0.0
    for block in blocks:
        if block.rank > 2 or len(block.rounds) > _CERTIFIED_WORK / 1000:
            return
        scales = [arb(model.prior_var).sqrt() * (2 * y - 1) for y in ys[block.rounds].tolist()]
        rule = certified.Rule(certified.coordinates(xs, block, scales), losses[block.rounds].sum())
        if (work := work + rule.work) > _CERTIFIED_WORK:
            return
        yield rule


@batch_loss.register
def _batch_loss(model: Logistic, xs: Floats, ys: Floats) -> Enclosure:
    """One float64 integral for each block, over all of its rows at once."""
    loss, blocks = math.log(2) * int((~xs.any(axis=1)).sum()), blocks_of(xs)
    for block in blocks:
        if not _has_grid(block):
            raise InputError("xs", "are too dense for one integral over all of them")
        rows = _signed(model, xs, ys, block)
        loss -= grid.grid_of(rows, rows[:0]).log_evidence
    return Enclosure.estimate(loss, 1e-13 * (1 + loss))


def weights(model: Logistic, xs: Floats, ys: Floats) -> tuple[Floats, Floats] | None:
    """Their posterior mean and covariance, if a grid can give them."""
    mean, cov = np.zeros(model.dim), np.eye(model.dim)
    for block in blocks_of(xs):
        if not _has_grid(block):
            return None
        rows = _signed(model, xs, ys, block)
        centre, spread = grid.grid_of(rows, rows[:0]).moments()
        mean += block.basis @ centre
        cov += block.basis @ (spread - np.eye(block.rank)) @ block.basis.T
    return math.sqrt(model.prior_var) * mean, model.prior_var * cov
