"""The way of a result: receive, read, assemble, classify, release, deliver."""
