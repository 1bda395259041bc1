"""Regret rates, cost scaling, and the price of approximation."""
