"""Train a small graph model on related tables, and score rows that it has never seen."""
