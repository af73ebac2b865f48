"""Applying a saved model to other rasters, or to a table."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.bands import MAP_BANDS
from phytomass.core.columns import LOCATION, STRATUM
from phytomass.core.errors import InputError, listing
from phytomass.core.fingerprint import digest
from phytomass.core.status import USED
from phytomass.estimation.zonal import ZonalAccumulator
from phytomass.field.plots import Plots, load_plots
from phytomass.io.text import as_code
from phytomass.mapping.column_matching import link_columns
from phytomass.mapping.model_folder import read_model
from phytomass.mapping.saved_model import SavedModel
from phytomass.mapping.scheduling import check_scheduler
from phytomass.mapping.study_area import StudyArea, stamp_of
from phytomass.mapping.tiles import TileTask
from phytomass.mapping.training_fingerprint import table_fingerprint
from phytomass.training.plot_features import NO_VALUES
from phytomass.workflow.job import Folder, Job
from phytomass.workflow.mapmaking import MAP_FILES, make_map, tile_task
from phytomass.workflow.results import Results
from phytomass.workflow.study import Study, StudyLike

RECORD = "prediction.json"


def predict(
    model: str | PathLike[str],
    study: StudyLike,
    out: Folder = None,
    *,
    keep_location: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Apply a saved `model/` to a study's rasters (`map.tif`) or table (`predictions.csv`).

    On other inputs than it was fitted on, the model's distance term is dropped, unless
    `keep_location`. The other arguments are those of `run`.
    """
    saved = read_model(Path(model))
    with Job.start(
        "predict", _read_as_trained(Study.load(study), saved), workers, scheduler
    ) as job:
        stored = [str(file) for file in (*Path(model).iterdir(), job.study.path) if file]
        apply = _to_rasters if job.study.sources else _to_table
        return apply(job, saved, out, stored, keep_location)


def _read_as_trained(study: Study, model: SavedModel) -> Study:
    """Scenes are combined and corrected as in training, whatever recipe this study names."""
    if model.imagery is None:
        return study
    trained = {key: getattr(model.imagery, key) for key in ("composite", "terrain_correction")}
    changes = {key: value for key, value in trained.items() if key not in study.feature_demands}
    sources = {}
    for name, source in study.sources.items():
        keys = model.imagery.stack.source_keys.get(name, {})
        unsaid = {key: keys[key] for key in keys.keys() - source.model_fields_set}
        sources[name] = source.model_copy(update=unsaid)
    features = study.features.model_copy(update=changes)
    return study.model_copy(update={"features": features, "sources": sources})


def _to_rasters(
    job: Job, model: SavedModel, out: Folder, stored: list[str], keep_location: bool
) -> Results:
    with job.stage("inputs"):
        check_scheduler(job.scheduler)
        site = StudyArea.for_model(job.study, model)
        task = (
            _table_task(job, model, site)
            if model.imagery is None
            else _image_task(job, model, site)
        )
        same = site.identity(task.stack.sources, task.date) == model.training_fingerprint
        model = _with_or_without_location(model, same, keep_location, "imagery")
        task = replace(task, model=model, frame=model.projection)
    files = [*stored, *site.files]
    with job.writing(out, files, MAP_FILES):
        with job.stage("map"):
            whole = make_map(job, site, task).whole
        summary = (
            f"Mapped {model.target.name} on {whole['mapped']:,.1f} ha, "
            f"{1 - whole['inapplicable'] / whole['mapped']:.0%} of it like the model's plots."
        )
        return job.finish([summary], _key(job, model, files), RECORD, MAP_FILES)


def _image_task(job: Job, model: SavedModel, site: StudyArea) -> TileTask:
    study, surveyed = job.study, None
    timed = any(source.varies_in_time for source in site.predictors.values())
    if timed and study.map.date is None and study.plots and study.plots.date:
        table = load_plots(study.plots, None, need_target=False).table
        surveyed = table["date"]
    return tile_task(model, site, surveyed, ZonalAccumulator())


def _table_task(job: Job, model: SavedModel, site: StudyArea) -> TileTask:
    if model.fitted.uses_strata:
        raise InputError("The model's strata come from a table, so it cannot map. Use `run`.")
    study = job.study
    plots = _read_table(study, model) if study.plots and study.plots.predictors else None
    stack, links = link_columns(model, site, plots, job.workers)
    date = site.date(stack.varies_in_time, plots.table.get("date") if plots else None)
    return TileTask(
        model, stack, site.population, date, links=links, accumulator=ZonalAccumulator()
    )


def _to_table(
    job: Job, model: SavedModel, out: Folder, stored: list[str], keep_location: bool
) -> Results:
    plots = _read_table(job.study, model)
    same = (
        table_fingerprint(plots.predictors[list(model.fitted.columns)])
        == model.training_fingerprint
    )
    if plots.crs is None and keep_location and model.fitted.uses_location:
        raise InputError("--keep-location needs coordinates. Give [plots] x, y and crs.")
    model = _with_or_without_location(
        model, same and plots.crs is not None, keep_location, "tables"
    )
    table = job.tables["predictions"] = _predictions(model, plots)
    used = table[table["status"] == USED]
    if (unfamiliar := 1 - used["applicable"].astype(float).mean()) > 0.2:
        journal.warn(
            f"{unfamiliar:.0%} of the rows are unlike any plot that the model learnt from. "
            "Check that the columns are in the same units."
        )
    files = [*stored, *map(str, plots.files)]
    with job.writing(out, files, ["predictions.csv"]):
        summary = f"Predicted {model.target.name} for {len(used)} of {len(table)} rows."
        return job.finish([summary], _key(job, model, files), RECORD, ())


def _read_table(study: Study, model: SavedModel) -> Plots:
    if study.plots is None:
        raise InputError("The study has nothing to predict. Add [sources.<name>] or [plots].")
    columns = list(model.fitted.columns)
    wanted = {"predictors": columns, "categorical": list(model.fitted.encoding.classes)}
    return load_plots(study.plots.model_copy(update=wanted), None, need_target=False)


def _predictions(model: SavedModel, plots: Plots) -> pd.DataFrame:
    table, X = plots.table, plots.predictors.copy()
    status = table["status"].mask(X.isna().all(axis=1), NO_VALUES)
    if model.projection:
        X[LOCATION] = model.projection.project(table["x"], table["y"], plots.crs)
    else:
        status = status.mask((status == "no coordinates") & X.notna().any(axis=1), USED)
    for name, classes in model.fitted.encoding.classes.items():
        X[name] = _spelt_as(classes, X[name])
        if unknown := sorted(set(X[name].dropna()) - set(classes)):
            journal.warn(f"No plot of the model had these classes of {name}: {listing(unknown)}.")
    if "stratum" in table:
        X[STRATUM] = _spelt_as(model.fitted.strata, table["stratum"])
    used = (status == USED).to_numpy()
    values = np.full((len(MAP_BANDS), len(X)), np.nan)
    values[:, used] = model.predict(X[used])
    predicted = pd.DataFrame(values.T, columns=["predicted", *MAP_BANDS[1:]])
    predicted["applicable"] = predicted["applicable"].astype("Int8")
    return pd.concat([table.filter(["id", "date"]), predicted, status], axis=1)


def _spelt_as(known: Collection[str], labels: pd.Series) -> pd.Series:
    """A model's "Spruce" and "10" may be another table's "spruce" and "10.0"."""
    spellings = {as_code(label): label for label in known}
    others = set(labels.dropna()) - set(known)
    return labels.astype(str).replace({it: spellings.get(as_code(it), it) for it in others})


def _with_or_without_location(model: SavedModel, same: bool, keep: bool, inputs: str) -> SavedModel:
    if same or keep or not model.fitted.uses_location:
        return model
    journal.warn(
        f"The model's distance term belongs to the place and time of its plots, so on other "
        f"{inputs} it is dropped, with intervals to match. --keep-location keeps it."
    )
    return model.without_location()


def _key(job: Job, model: SavedModel, files: list[str]) -> str:
    return digest(model, job.study.model_dump_json(), [stamp_of(file) for file in files])
