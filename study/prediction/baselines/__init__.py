"""Published count baselines, one to a file."""
