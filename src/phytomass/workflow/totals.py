"""Estimate a study's area totals from its map and its sample plots."""

import datetime as dt

import pandas as pd

from phytomass.core import journal
from phytomass.core.columns import GROUP, LOCATION
from phytomass.estimation.sample import ReferenceSample, Season
from phytomass.estimation.totals import totals_table
from phytomass.estimation.zonal import ZonalSums
from phytomass.mapping.study_area import StudyArea
from phytomass.training.plot_features import PlotFeatures
from phytomass.training.trainer import TrainingResult
from phytomass.workflow.study import Study


def study_totals(
    study: Study,
    area: StudyArea,
    data: PlotFeatures,
    trained: TrainingResult,
    zonal: ZonalSums,
    date: dt.date | None,
) -> pd.DataFrame:
    """Return the table of `totals.csv`."""
    X, projection, replicates = trained.assessment.X, trained.assessment.frame, trained.replicates
    assert projection is not None and replicates is not None  # the plots met the rasters
    scene_dates = [day for source in area.predictors.values() for day in source.dates]
    sample = ReferenceSample.of(
        data.used,
        X[LOCATION].assign(sampling_unit=X[GROUP]),
        replicates.held_out.predicted(0),
        study.design,
        projection,
        Season(study.totals.season_days, date or study.map.date, scene_dates),
    )
    journal.decide(f"Totals are of {area.description}.")
    return totals_table(
        zonal,
        sample,
        trained.model.target,
        replicates,
        level=study.validation.level,
        carbon_fraction=study.totals.carbon_fraction,
    )
