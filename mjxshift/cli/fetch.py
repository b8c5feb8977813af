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
    """Get the robot models that some tasks need, and keep them in the cache.

    For `fancy`, pip downloads the wheel of Fancy Gym 0.3.0 (25 MB, MIT licence)
    without its dependencies. Its SHA-256 is checked, and nothing is installed.

    To keep the models in another folder, set MJXSHIFT_FANCY_MODELS to it, both
    for this command and for the tasks. If that variable names a checkout of
    Fancy Gym, the tasks read the models there, edits included, and nothing
    needs fetching.
    """
    from mjxshift.tasks.fancy.fetch import fetch

    if models != "fancy":
        raise UsageError(unknown_name("set of models", models, ["fancy"]))
    folder, is_new = fetch(source)
    say(f"Fancy Gym's models are {'now' if is_new else 'already'} in {folder}.")
