"""A fitted predictor in use: saved, fed new events, and asked for a source's likeliest destinations."""
