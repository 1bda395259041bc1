"""Gibbs integrals: certified in one and two dimensions, estimated on grids up to three."""
