"""Bytes in, observations out, and back. No sockets, no database."""
