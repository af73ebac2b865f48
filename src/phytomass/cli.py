"""The command line. Large libraries are imported only when a command runs, so help is quick."""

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
    typer.Option(
        metavar="DIR", help="The folder for the results. [default: results/ beside STUDY]"
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="The total number of threads. [default: one per core]"),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Compute the map on the Dask cluster at this address."),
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
    """Map biomass and timber volume from field plots and satellite imagery."""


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
    study: Annotated[Path, typer.Option(metavar="FILE", help="The study file to write.")] = Path(
        "study.toml"
    ),
) -> None:
    """Inspect your files, and write a study file with comments."""
    from phytomass.workflow.scaffold.study import write_study

    blanks = write_study(plots, rasters or [], study)
    print(f"Wrote {study}.")
    if blanks:
        print('Fill in the values that are marked "?":', *blanks, sep="\n  ")
    print(f"Then run: phytomass run {study}")


@app.command()
def plots(study: StudyFile, out: Out = None, workers: Workers = None) -> None:
    """Read and check the field data, and write plots.csv."""
    print(phytomass.prepare_plots(study, out, workers=workers))


@app.command()
def features(
    study: StudyFile,
    raster: Annotated[bool, typer.Option("--raster", help="Also write features.tif.")] = False,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Extract each plot's features, and write features.csv.

    This also does everything that `plots` does.
    """
    print(
        phytomass.prepare_features(study, out, raster=raster, workers=workers, scheduler=scheduler)
    )


@app.command()
def fit(study: StudyFile, out: Out = None, workers: Workers = None) -> None:
    """Cross-validate and fit the model, and write the report.

    This also does everything that `features` does. The model is saved in model/.
    """
    print(phytomass.fit(study, out, workers=workers))


@app.command()
def run(
    study: StudyFile, out: Out = None, workers: Workers = None, scheduler: Scheduler = None
) -> None:
    """Run the whole study, including the map and the totals.

    If the study has no rasters, this is the same as `fit`.
    """
    print(phytomass.run(study, out, workers=workers, scheduler=scheduler))


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model/ folder.")],
    study: StudyFile,
    keep_location: Annotated[
        bool,
        typer.Option(
            "--keep-location",
            help="Keep the model's spatial term on other imagery or another table.",
        ),
    ] = False,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Apply a saved model to a study's rasters or table.

    The table of plots is used only if the study has no rasters.
    """
    print(
        phytomass.predict(
            model, study, out, keep_location=keep_location, workers=workers, scheduler=scheduler
        )
    )


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console may not support every character
    try:
        app()
    except InputError as error:
        print(*(f"Error: {line}" for line in str(error).splitlines()), sep="\n", file=sys.stderr)
        sys.exit(2)
