"""Users' files: tables of numbers, labels and dates, and model files."""
