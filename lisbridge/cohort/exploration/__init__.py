"""`explore`: markers, ratios, clusters and reference genes of a cohort, and their report."""
