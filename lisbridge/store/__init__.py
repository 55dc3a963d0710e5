"""Tables and queries: the only place with SQL on our own database."""
