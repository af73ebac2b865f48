"""The commands that take a study. Each does all that the one before it does."""

from dataclasses import replace

from phytomass.core.errors import InputError
from phytomass.estimation.sample import Season
from phytomass.estimation.zonal import ZonalAccumulator
from phytomass.mapping.model_folder import write_model
from phytomass.mapping.replicates import FoldReplicates, fold_features
from phytomass.mapping.study_area import StudyArea
from phytomass.report.findings import MapFindings
from phytomass.training.plot_features import PlotFeatures, plan_stack
from phytomass.training.trainer import Trainer, TrainingResult
from phytomass.workflow import mapmaking
from phytomass.workflow.inputs import Command, StudyInputs
from phytomass.workflow.job import Folder, Job
from phytomass.workflow.reporting import write_findings
from phytomass.workflow.results import Results
from phytomass.workflow.study import Study, StudyLike
from phytomass.workflow.totals import describe_population, reference_sample, study_totals

OUTPUTS = (
    "plots.csv",
    "features.csv",
    "predictions.csv",
    "metrics.csv",
    "model",
    "map.tif",
    "figures",
)


def prepare_plots(study: StudyLike, out: Folder = None, *, workers: int | None = None) -> Results:
    """Turn field data into `plots.csv`. The arguments are those of `run`."""
    return _execute("plots", study, out, workers)


def prepare_features(
    study: StudyLike,
    out: Folder = None,
    *,
    raster: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Also write `features.csv` and, with `raster`, `features.tif`, which needs no plots."""
    return _execute("features", study, out, workers, scheduler, raster)


def fit(study: StudyLike, out: Folder = None, *, workers: int | None = None) -> Results:
    """Also validate, and write `model/` and the report."""
    return _execute("fit", study, out, workers)


def run(
    study: StudyLike,
    out: Folder = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Go from plots and imagery to a validated map and its totals; without rasters, as `fit`.

    `study` is a TOML file, or a dict of the same shape. `out` is by default `results/` beside it.
    `workers` is the number of threads, and `scheduler` the address of a Dask cluster to map on.
    Bad input raises `InputError`.
    """
    return _execute("run", study, out, workers, scheduler)


def _execute(
    command: Command,
    study: StudyLike,
    out: Folder,
    workers: int | None,
    scheduler: str | None = None,
    raster: bool = False,
) -> Results:
    with Job.start(command, Study.load(study), workers, scheduler) as job:
        with job.stage("inputs"):
            inputs = StudyInputs.open(job.study, command, raster, scheduler)
            key = inputs.key()
        with job.writing(out, inputs.files, OUTPUTS):
            dataset = _gather(job, inputs)
            summary = [] if dataset is None else [_plot_summary(dataset)]
            if raster:
                summary.append(_feature_raster(job, inputs, dataset))
            if dataset is not None and command in ("fit", "run"):
                summary = _fit_and_map(job, inputs, dataset)
            return job.finish(summary, key)


def _gather(job: Job, inputs: StudyInputs) -> PlotFeatures | None:
    if inputs.plots is None:
        return None
    if job.command == "plots":
        dataset = PlotFeatures.of_field_data(inputs.plots)
    else:
        with job.stage("features"):
            cache = job.folder.cache("features")
            dataset = PlotFeatures.gather(inputs.plots, inputs.site, job.workers, cache)
            cache.prune()
        job.tables["features"] = dataset.feature_table()
    job.tables |= {"plots": dataset.table, **inputs.plots.reports}
    return dataset


def _plot_summary(dataset: PlotFeatures) -> str:
    sentence = f"{len(dataset.table)} plots: {dataset.status_counts}."
    if (target := dataset.used["target"]).notna().any():
        sentence += (
            f" {dataset.plots.target.name} runs from {target.min():.4g} to {target.max():.4g}, "
            f"with a mean of {target.mean():.4g} {dataset.plots.target.unit.label}".rstrip()
            + "."
        )
    return sentence


def _feature_raster(job: Job, inputs: StudyInputs, dataset: PlotFeatures | None) -> str:
    if (site := inputs.site) is None:
        raise InputError("--raster needs imagery. Add it under [sources.<name>].")
    with job.stage("feature raster"):
        stack = dataset.stack if dataset and dataset.stack else plan_stack(site, None)
        date = site.date(stack.varies_in_time, dataset.used.get("date") if dataset else None)
        mapmaking.make_feature_raster(job, site, stack, date)
    return f"{len(stack.features)} features on {site.grid.rows:,} by {site.grid.columns:,} pixels."


def _fit_and_map(job: Job, inputs: StudyInputs, dataset: PlotFeatures) -> list[str]:
    site = inputs.site if job.command == "run" else None
    with job.stage("validation"):
        cache = job.folder.cache("folds")
        fitter = Trainer(job.study, dataset, inputs.site)
        fitted = fitter.fit(for_totals=site is not None, workers=job.workers, cache=cache)
        cache.prune()
        model = fitted.model.without_location() if job.study.confidential else fitted.model
        write_model(model, job.folder.staging / "model")
    found = fitted.assessment
    job.tables |= {
        "predictions": found.predictions,
        "metrics": found.metrics,
        "classes": found.classes,
    }
    if found.comparisons is not None:
        job.tables["comparisons"] = found.comparisons
    mapped = None if site is None else _map(job, inputs, site, dataset, fitted)
    with job.stage("report"):
        return write_findings(job, inputs, dataset, found, mapped)


def _map(
    job: Job, inputs: StudyInputs, site: StudyArea, dataset: PlotFeatures, fitted: TrainingResult
) -> MapFindings:
    with job.stage("map"):
        accumulator = ZonalAccumulator(inputs.zones, inputs.strata, dataset.pixels(site.grid))
        task = mapmaking.tile_task(fitted.model, site, dataset.used.get("date"), accumulator)
        task = replace(task, frame=fitted.assessment.frame)
        zonal = mapmaking.make_map(job, site, task)
    with job.stage("totals"):
        study, used, held_out = job.study, dataset.used, fitted.for_totals
        stack = (dataset.stack or task.stack).subset(fold_features(held_out))
        date = site.date(stack.varies_in_time, used.get("date"))
        replicates = FoldReplicates(held_out, stack, date, task.frame, task.strata, job.workers)
        scenes = [day for source in site.predictors.values() for day in source.dates]
        season = Season(study.totals.season_days, task.date or study.map.date, scenes)
        X, predicted, frame = fitted.assessment.X, held_out.predicted(0), fitted.assessment.frame
        assert frame is not None  # plots that meet rasters have positions
        population = describe_population(study.map)
        totals = job.tables["totals"] = study_totals(
            zonal,
            reference_sample(used, X, predicted, frame, study.plots, season),
            fitted.model.target,
            replicates,
            totals=study.totals,
            plots=study.plots,
            population=population,
            level=study.validation.level,
        )
    kriged = job.study.model.kriging != "none"
    trend = mapmaking.map_without_kriging(task) if kriged else None
    return MapFindings(job.folder.staging / "map.tif", task.date, totals, population, trend)
