"""Polls a table, view or query of the LIS."""
