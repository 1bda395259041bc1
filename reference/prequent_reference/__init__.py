"""The mathematics: models, exact references and fast online learners."""
