"""Statistics and plots for training, validation and exploration."""
