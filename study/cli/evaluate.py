"""Commands that rank links on a stream."""

import typer

commands = typer.Typer()
