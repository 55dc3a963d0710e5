"""One module for each way out."""
