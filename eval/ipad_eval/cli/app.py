"""The list of commands."""

import typer

from ipad_eval.cli import convert, drive, towns, train

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def ipad() -> None:
    """Drive, score, test and train camera planners."""


app.command()(drive.drive)
app.command()(towns.towns)
app.command()(train.train)
app.command()(convert.convert)
