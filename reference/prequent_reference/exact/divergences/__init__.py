"""Divergences between the package's laws. `pairs` sends each pair of laws to its method."""

from .pairs import chi_squared, hellinger, kl, total_variation

__all__ = ["chi_squared", "hellinger", "kl", "total_variation"]
