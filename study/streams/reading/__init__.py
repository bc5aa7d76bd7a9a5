"""Users' files and benchmarks, read into events and intervals."""
