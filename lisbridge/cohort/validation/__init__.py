"""`validate`: a model measured against diagnoses, outcomes and criteria, and its report."""
