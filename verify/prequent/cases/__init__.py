"""Hypothesis strategies and data streams.

Numbers are drawn as scaled integers, which Hypothesis climbs and shrinks far better than floats.
"""
