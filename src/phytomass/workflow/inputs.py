"""Opening all that a study names, before any long work, with every problem reported together."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from phytomass.core.errors import InputError, Problems
from phytomass.core.fingerprint import code_version, digest
from phytomass.estimation.zones import Regions, read_regions
from phytomass.field.plots import Plots, load_plots
from phytomass.mapping.scheduling import check_scheduler
from phytomass.mapping.study_area import StudyArea, read_area, stamp_of
from phytomass.workflow.mapmaking import NO_STRATA_RASTER, check_aggregate
from phytomass.workflow.study import Study

Command = Literal["plots", "features", "fit", "run"]


@dataclass(frozen=True, eq=False)
class StudyInputs:
    study: Study
    plots: Plots | None
    site: StudyArea | None
    zones: Regions | None
    strata: Regions | None

    @classmethod
    def open(
        cls, study: Study, command: Command, raster: bool, scheduler: str | None
    ) -> "StudyInputs":
        problems = Problems()
        plots = area = site = zones = strata = None
        with problems.gather():
            if study.plots or study.trees or not raster:
                plots = _plots(study, command)
        if command != "plots":
            _check_predictors(study, plots, problems)
        if command != "plots" and study.sources:
            with problems.gather():
                area = read_area(study)
            with problems.gather():
                site = StudyArea.open(study, area, plots)
        if command == "run" and study.sources:
            with problems.gather():
                zones = _zones(study, site)
            with problems.gather():
                strata = _strata(study, site)
            with problems.gather():
                _check_map(study, site)
        with problems.gather():
            check_scheduler(scheduler)
        problems.raise_any()
        return cls(study, plots, site, zones, strata)

    @property
    def files(self) -> list[str]:
        """Every file and address that the results depend on."""
        study = self.study
        named = [study.path, study.map.area, study.totals.zones, study.totals.strata]
        field = self.plots.files if self.plots else ()
        imagery = self.site.files if self.site else ()
        return list(dict.fromkeys(str(file) for file in (*named, *field, *imagery) if file))

    def key(self) -> str:
        # The plots as read, since a shapefile keeps its values in another file than it names.
        field = (self.plots.table, self.plots.predictors) if self.plots else ()
        stamps = [stamp_of(file) for file in self.files]
        return digest(code_version(), self.study.model_dump_json(), stamps, *field)


def _plots(study: Study, command: Command) -> Plots:
    if study.plots is None and study.trees is None:
        raise InputError(
            f"{study.path or 'The study'} has no field data. Add a [plots] table, or [trees]."
        )
    extraction_only = command == "features" and study.plots and not study.plots.target
    return load_plots(
        study.plots,
        study.trees,
        fold_column=study.validation.fold_column,
        need_target=study.trees is not None or not extraction_only,
    )


def _check_predictors(study: Study, plots: Plots | None, problems: Problems) -> None:
    if not study.sources and not (study.plots and study.plots.predictors):
        problems.add(
            "There is nothing to model on. Add imagery under [sources.<name>], "
            "or list columns in [plots] predictors."
        )
    if study.sources and plots is not None and plots.footprints is None:
        problems.add("The plots need coordinates to meet the rasters. Give [plots] x, y and crs.")


def _check_map(study: Study, site: StudyArea | None) -> None:
    if study.model.strata is True:
        raise InputError(NO_STRATA_RASTER)
    if site is None:
        return
    check_aggregate(site)
    for source in site.predictors.values():
        if source.varies_in_time and study.map.date:  # refused if the source lacks that month
            source.read(site.grid.window(0, 0, 1, 1), source.bands, study.map.date)


def _zones(study: Study, site: StudyArea | None) -> Regions | None:
    totals = study.totals
    return _regions(totals.zones, site, "[totals] zone_name", totals.zone_name, totals.zone_layer)


def _strata(study: Study, site: StudyArea | None) -> Regions | None:
    totals = study.totals
    if study.plots is None or study.plots.design != "stratified":
        if totals.strata:
            raise InputError('[totals] strata needs [plots] design = "stratified". Add that.')
        return None
    if totals.strata is None:
        raise InputError(
            "A stratified design weights each stratum by its area. "
            "Give the strata's polygons or class raster as [totals] strata."
        )
    named = totals.stratum_name
    return _regions(
        totals.strata,
        site,
        "[totals] stratum_name",
        named,
        totals.stratum_layer,
        study.plots.stratum,
    )


def _regions(
    path: Path | None,
    site: StudyArea | None,
    key: str,
    column: str | None,
    layer: str | None,
    likely: str | None = None,
) -> Regions | None:
    if path is not None and not path.exists():
        raise InputError(f"{path} does not exist. Correct its path in [totals].")
    if path is None or site is None:
        return None
    return read_regions(path, site.grid, key, column, layer, likely)
