"""Claims, the one verdict rule, and the search that joins them."""

from .claim import Claim, NotApplicable
from .comparison import Comparison, Verdict, at_most, close
from .result import Report, Result
from .sampling import expectation, probability

__all__ = [
    "Claim",
    "Comparison",
    "NotApplicable",
    "Report",
    "Result",
    "Verdict",
    "at_most",
    "close",
    "expectation",
    "probability",
]
