"""How a result's numbers read, in the terminal and on the page alike."""

from typing import Any

from ..engine import Report, Result
from ..engine.comparison import HUGE_RATIO


def ratio_text(ratio: float | None) -> str:
    if ratio is None:
        return ""
    if ratio >= HUGE_RATIO:
        return "inf"
    # Near the bound the later digits are the news.
    return f"{ratio:.6f}" if 0.999 < ratio < 1.001 else f"{ratio:.3g}"


def own_table(report: Report) -> dict[str, Any] | None:
    """A lone result may bring a table that says more than a ledger of one row."""
    return report.results[0].figures.get("table") if len(report.results) == 1 else None


def headings(report: Report) -> list[str]:
    if _measures(report):
        return ["claim", "source", "verdict", "measured", "predicted"]
    return ["claim", "source", "verdict", "cases", "worst ratio"]


def cells(report: Report, result: Result) -> list[str]:
    start = [result.id, result.source, str(result.verdict)]
    if _measures(report):
        values = (result.figures.get(name) for name in ("measured", "predicted"))
        return start + ["" if value is None else f"{round(value, 3) + 0.0:.3f}" for value in values]
    return [*start, str(result.cases or ""), ratio_text(result.ratio)]


def _measures(report: Report) -> bool:
    return any("measured" in result.figures for result in report.results)
