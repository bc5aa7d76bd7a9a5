"""Per-edge estimators of causal influence, with their bounds and recovery scores."""
