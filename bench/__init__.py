"""Benchmarks. Each module here with a run(folder) is one."""
