"""How a result's numbers read, in the terminal and on the page alike."""

from ..engine import Report, Result
from ..engine.comparison import HUGE_RATIO


def ratio_text(ratio: float | None) -> str:
    if ratio is None:
        return ""
    if ratio >= HUGE_RATIO:
        return "inf"
    # Near the bound the later digits are the news.
    return f"{ratio:.6f}" if 0.999 < ratio < 1.001 else f"{ratio:.3g}"


def headings(report: Report) -> list[str]:
    if _measures(report):
        return ["claim", "source", "verdict", "measured", "predicted"]
    return ["claim", "source", "verdict", "cases", "worst ratio"]


def cells(report: Report, result: Result) -> list[str]:
    start = [result.id, result.source, str(result.verdict)]
    if _measures(report):
        values = (result.figures.get(name) for name in ("measured", "predicted"))
        return start + ["" if value is None else f"{value + 0.0:.3f}" for value in values]
    return [*start, str(result.cases), ratio_text(result.ratio)]


def _measures(report: Report) -> bool:
    return any("measured" in result.figures for result in report.results)
