"""Algorithm 1: projected Moreau-Yosida Langevin."""
