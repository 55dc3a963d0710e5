"""Cohorts: reading them, training on them, and what validation and exploration share."""
