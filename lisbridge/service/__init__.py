"""The running service: listeners, timers and the pipeline, wired together."""
