"""The analyses of `counts` on real streams, after Qarkaxhija and Scholtes (arXiv 2609.35364)."""
