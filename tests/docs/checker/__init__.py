"""Checks that the manual is true. See README.md."""
