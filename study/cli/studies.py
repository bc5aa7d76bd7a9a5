"""Commands that run studies and show their results."""

import typer

commands = typer.Typer()
