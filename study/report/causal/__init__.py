"""Findings, figures and tables that make sense only where edges drive each other through theta.

A user's own `Model` is of this family too, and its grid need not have any of the paper's keys.
"""
