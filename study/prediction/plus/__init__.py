"""The count predictor with more features, a listwise loss and a small re-ranking network."""
