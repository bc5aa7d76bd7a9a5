"""Event streams: users' files, benchmarks, splits and negatives."""
