"""QA's questions."""

import typer

app = typer.Typer(help="Search, verify, replay and export the audit trail.")
