"""Commands for models that are trained elsewhere."""

import typer

commands = typer.Typer()
