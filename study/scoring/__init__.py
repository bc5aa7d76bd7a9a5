"""Ranking queries, and what is made of the ranks: losses, errors, comparisons and diagnosis."""
