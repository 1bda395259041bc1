"""Gate a learner in any language, from the log of its predictions."""
