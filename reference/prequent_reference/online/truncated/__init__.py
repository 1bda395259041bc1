"""Algorithm 2: the truncated conjugate posterior."""
