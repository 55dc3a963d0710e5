"""Sign-off."""

import typer

app = typer.Typer(help="Sign held calls, and suspend auto-release.")
