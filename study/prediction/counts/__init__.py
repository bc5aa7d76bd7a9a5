"""The smoothed-count predictor of Qarkaxhija and Scholtes (arXiv 2609.35364)."""
