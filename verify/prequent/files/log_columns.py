"""Which columns of a log hold the inputs, the outcomes and each predicted quantity."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from .table import Table, listed

# Names for "the prediction", which is the mean, or for a 0/1 outcome p.
PREDICTED = "pred prediction predicted forecast yhat y_hat ypred y_pred y_predicted".split()  # noqa: SIM905
# What people call each quantity. These may follow a word such as "pred_", or precede one.
_USUAL_NAMES = {
    "mean": "mean mu",
    "var": "var variance sigma2 sigma_sq",
    "sd": "sd std stdev stddev std_dev sigma standard_deviation",
    "p": "p prob proba probability phat p_hat",
    "df": "df dof nu",
    "loss": "loss nll logloss log_loss neg_log_lik negative_log_likelihood",
    "logp": "logp log_p logprob log_prob logpdf log_pdf logpmf loglik log_lik log_likelihood",
}
_QUALIFIERS = ("pred", "predicted", "predictive", "forecast", "y")


def spellings(quantities: Collection[str]) -> dict[str, str]:
    """Each name that a column may have, and the quantity that it then holds."""
    names = {}
    for quantity in quantities:
        for name in _USUAL_NAMES.get(quantity, quantity).split():
            names[name] = quantity
            names |= {f"{word}_{name}": quantity for word in _QUALIFIERS}
            names[f"{name}_pred"] = quantity
    if centre := next((name for name in ("mean", "p") if name in quantities), None):
        names |= dict.fromkeys([*PREDICTED, "mean"], centre)
    return names


def open_log(path: Path, quantities: Collection[str] = ()) -> Table:
    return Table(path, ["x", "x0", "x1", "y", "y0", *spellings(quantities)])


def column_names(stem: str, size: int) -> list[str]:
    return [stem] if size == 1 else [f"{stem}{k}" for k in range(size)]


def width_of(columns: Collection[str], stem: str) -> int:
    """How many columns hold `stem`, for a model whose sizes are yet to be chosen."""
    return max(1, sum(bool(re.fullmatch(rf"{stem}_?\d+", name)) for name in columns))


def group(table: Table, stem: str, size: int) -> list[str]:
    """The columns that hold one quantity: `x`, or `x0, x1, ...`; none if it is absent."""
    if size == 1 and stem in table:
        return [stem]
    pattern = re.compile(rf"{stem}_?(\d+)")
    numbered: dict[int, str] = {}
    for match in filter(None, map(pattern.fullmatch, table.names)):
        if int(match[1]) in numbered:
            raise table.error(table.header_line, f"more than one column is named {match[0]!r}")
        numbered[int(match[1])] = match[0]
    from_zero, from_one = list(range(size)), list(range(1, size + 1))
    if sorted(numbered) == from_zero or (sorted(numbered) in ([], from_one) and stem not in table):
        return [numbered[k] for k in sorted(numbered)]
    found = listed([stem] * (stem in table) + list(numbered.values()))
    problem = (
        f"the model needs the columns {listed(column_names(stem, size))}, but there are {found}"
    )
    raise table.error(table.header_line, problem)


def required_group(table: Table, stem: str, size: int) -> list[str]:
    return group(table, stem, size) or [table.names[table.place(column_names(stem, size)[0])]]


def prediction_groups(table: Table, quantities: Mapping[str, int]) -> dict[str, list[str]]:
    """The columns under each name that is present. `quantities` gives their sizes."""
    groups: dict[str, list[str]] = {}
    stems = {re.sub(r"_?\d+$", "", name) for name in table.names}.union(table.names)
    for stem, quantity in spellings(quantities).items():
        size = quantities[quantity]
        # sigma2 is a variance, unless it stands among sigma1 and the like.
        numbered = stem[-1].isdigit() and stem[:-1] + "1" in table
        if stem in stems and (stem in quantities or (not numbered and _fits(table, stem, size))):
            groups[stem] = group(table, stem, size)
    return {stem: names for stem, names in groups.items() if names}


def _fits(table: Table, stem: str, size: int) -> bool:
    return stem in table if size == 1 else f"{stem}1" in table or f"{stem}_1" in table
