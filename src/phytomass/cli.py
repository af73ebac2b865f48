"""The command line. Heavy libraries load only once a command runs."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

import phytomass
from phytomass.core.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's TOML file.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="For the results. [default: results/ beside STUDY]"),
]
Workers = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Threads in all. [default: one per core]")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Map the tiles on this Dask cluster.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"phytomass {phytomass.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Maps of biomass and timber volume from field plots and satellite imagery."""


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("phytomass-demo"),
    out: Out = None,
    workers: Workers = None,
) -> None:
    """Write a simulated study and run it. It needs no network."""
    from phytomass.demo.study import write_demo

    print(phytomass.run(write_demo(folder), out, workers=workers))


@app.command()
def init(
    plots: Annotated[
        Path, typer.Argument(metavar="PLOTS", help="A table or vector file of plots.")
    ],
    rasters: Annotated[list[Path] | None, typer.Argument(metavar="[RASTER]...")] = None,
    study: Annotated[Path, typer.Option(metavar="FILE", help="To write.")] = Path("study.toml"),
) -> None:
    """Inspect the files and write a commented study."""
    from phytomass.workflow.scaffold.study import write_study

    blanks = write_study(plots, rasters or [], study)
    print(f"Wrote {study}.")
    if blanks:
        print('Fill in what is marked "?":', *blanks, sep="\n  ")
    print(f"Then: phytomass run {study}")


@app.command()
def plots(study: StudyFile, out: Out = None, workers: Workers = None) -> None:
    """Turn field data into plots.csv."""
    print(phytomass.prepare_plots(study, out, workers=workers))


@app.command()
def features(
    study: StudyFile,
    raster: Annotated[bool, typer.Option("--raster", help="Also write features.tif.")] = False,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Also extract each plot's features, to features.csv."""
    print(
        phytomass.prepare_features(study, out, raster=raster, workers=workers, scheduler=scheduler)
    )


@app.command()
def fit(study: StudyFile, out: Out = None, workers: Workers = None) -> None:
    """Also validate, and write model/ and the report."""
    print(phytomass.fit(study, out, workers=workers))


@app.command()
def run(
    study: StudyFile, out: Out = None, workers: Workers = None, scheduler: Scheduler = None
) -> None:
    """Also make the map and totals. Without rasters, the same as fit."""
    print(phytomass.run(study, out, workers=workers, scheduler=scheduler))


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model/ folder.")],
    study: StudyFile,
    keep_location: Annotated[
        bool, typer.Option("--keep-location", help="Keep the distance term on other imagery.")
    ] = False,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Apply a saved model to a study's rasters or, without any, to its table."""
    print(
        phytomass.predict(
            model, study, out, keep_location=keep_location, workers=workers, scheduler=scheduler
        )
    )


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console may lack a character of a plot's name
    try:
        app()
    except InputError as error:
        print(*(f"Error: {line}" for line in str(error).splitlines()), sep="\n", file=sys.stderr)
        sys.exit(2)
