"""Checks on anyone's learner, in Python or from its log."""

from .logs import trace
from .running import check, parametrize_with_checks

__all__ = ["check", "parametrize_with_checks", "trace"]
