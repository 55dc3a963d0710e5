"""Example configurations and instrument profiles."""
