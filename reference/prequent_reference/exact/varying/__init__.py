"""The state-space model whose matrices change, with gaps."""
