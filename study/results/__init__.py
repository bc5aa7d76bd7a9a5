"""A study's rows: their schema, their folder, their summaries and their view in MLflow."""
