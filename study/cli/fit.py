"""The command that estimates influence from a file."""

import typer

commands = typer.Typer()
