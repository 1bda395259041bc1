"""Checks on anyone's learner, in Python or from its log. Nothing here names a concrete model."""

from .checking import check
from .logs.command import trace
from .pytest_items import parametrize_with_checks

__all__ = ["check", "parametrize_with_checks", "trace"]
