"""Studies: from a design to stored rows, through Ray and into MLflow."""
