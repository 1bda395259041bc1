"""A model-written benchmark of subtly false and of true, tight inequalities."""
