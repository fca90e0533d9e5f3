"""Starts real servers and chgate, for the tests, the benchmarks and the demo."""
