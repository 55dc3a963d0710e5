"""The YAML file, checked and typed."""
