"""Summaries, figures and the report, made from the result tables alone."""
