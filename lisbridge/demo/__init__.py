"""A whole small lab on loopback, with made-up specimens."""
