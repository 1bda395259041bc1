"""Models and streams on which to try anyone's learner."""
