"""Streams in which every event copies a node from the visible past, and twins of real streams."""
