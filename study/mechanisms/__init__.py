"""Generators whose truth is known, each with its oracles and estimators."""
