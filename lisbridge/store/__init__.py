"""Tables and queries: the only place with SQL on our own database."""

LAST_ID = 2**63 - 1  # the largest that either database can hold, or be asked for
