"""Findings, figures and tables for the copying mechanism, and the page of a twin."""
