"""Golden fixtures: one JSON file per case, which records the results of R and of the Python libraries."""
