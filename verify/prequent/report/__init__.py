"""A report as a table, JSON, JUnit XML or one HTML page."""
