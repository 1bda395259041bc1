"""Algorithm 3: the sparse variational Gaussian process."""
