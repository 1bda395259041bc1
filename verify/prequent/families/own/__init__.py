"""The family of a user's own model, made from its one batch formula."""
