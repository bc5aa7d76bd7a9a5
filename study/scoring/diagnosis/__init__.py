"""What a predictor failed to learn on a stream whose law nobody knows.

If any forecast from the same past beats it by d nats on held-out events, at least d was avoidable.
"""
