"""Timings and accuracy. Each module's `measure` gives what it measured, the figure and a target."""
