"""Models trained elsewhere: export a graph with its truth, and score what comes back."""
