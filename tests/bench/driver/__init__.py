"""Runs the benchmark that docs/benchmarks.md describes."""
