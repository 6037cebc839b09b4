"""The list of commands."""

import typer

from ipad_eval.cli import (
    compare,
    convert,
    doctor,
    drive,
    emulate,
    export,
    learn,
    probe,
    regress,
    report,
    routes,
    sample,
    score,
    search,
    serve,
    submit,
    summarize,
    towns,
    train,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

RUN_PLANNERS = {"drive", "regress", "search", "score", "submit", "probe", "collect", "learn"}
"""The commands that `oversight` guards."""


@app.callback()
def ipad() -> None:
    """Drive, score, test and train camera planners."""


app.command()(drive.drive)
app.command()(regress.regress)
app.command()(search.search)
app.command()(summarize.summarize)
app.command()(compare.compare)
app.command()(report.report)
app.command()(score.score)
app.command()(submit.submit)
app.command()(sample.sample)
app.command()(probe.probe)
app.command()(towns.towns)
app.command()(routes.routes)
app.command()(learn.collect)
app.command()(train.train)
app.command()(learn.learn)
app.command()(convert.convert)
app.command()(export.export)
app.command()(serve.serve)
app.command()(emulate.emulate)
app.command()(doctor.doctor)
