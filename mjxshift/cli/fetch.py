"""`mjxshift fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from mjxshift.errors import UsageError, unknown_name
from mjxshift.terminal import say


def command(
    models: Annotated[
        str,
        typer.Argument(
            help="fancy: the robots of BoxPushing, TableTennis, BeerPong and AirHockey."
        ),
    ],
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            help="Fancy Gym 0.3.0's wheel, or a folder with it or with its files.",
            show_default="pip downloads the wheel",
        ),
    ] = None,
) -> None:
    """Get the robot models that some tasks need, and keep them in the cache."""
    from mjxshift.tasks.fancy.fetch import fetch

    if models != "fancy":
        raise UsageError(unknown_name("set of models", models, ["fancy"]))
    folder, is_new = fetch(source)
    say(f"Fancy Gym's models are {'now' if is_new else 'already'} in {folder}.")
