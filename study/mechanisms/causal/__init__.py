"""The causal generator: models, histories, their exact law and the oracles."""
