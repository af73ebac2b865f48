"""Decide which of a study's plots may correct the totals of a saved model's map."""

from dataclasses import replace

import numpy as np
import pandas as pd
from geopandas import GeoSeries
from pyproj import CRS

from phytomass.core import journal
from phytomass.core.columns import LOCATION
from phytomass.core.errors import InputError
from phytomass.core.status import USED
from phytomass.estimation.reference import ReferenceSample
from phytomass.estimation.sample import Sample
from phytomass.estimation.season import Season
from phytomass.features.sampling import sample_plots
from phytomass.geo.grid import Grid
from phytomass.geo.projection import LocalProjection
from phytomass.mapping.tiles import TileTask
from phytomass.mapping.validation_record import ValidationRecord

SAME_FEATURES = 1e-4  # a dissimilarity index that is only rounding
MAX_SHARE_AT_TRAINING_PLOTS = 0.2


def saved_model_reference(
    sample: Sample, record: ValidationRecord, same_imagery: bool, season: Season
) -> ReferenceSample:
    """Give the model's own plots their held-out predictions, since the map fits them too well."""
    held_out = record.held_out_predictions(sample.visits)
    new = sample.visits[held_out.isna()]
    same_ids = not new.empty and record.has_ids_of(new)
    if not new.empty and record.has_values_of(new):
        raise InputError(
            "They have the values of the model's training plots, but other ids. Give them the "
            "[plots] id that they had in training."
        )
    if same_imagery and same_ids:
        raise InputError(
            "They have the ids of the model's training plots, but other values. If they are the "
            "same plots, fit the model again. If they are not, give them other ids."
        )
    if same_imagery:
        return ReferenceSample(sample, held_out, season, independent=held_out.isna().all())
    if new.empty:
        raise InputError(
            "They trained the model on other inputs, so they would pull the totals back to the "
            "time of their survey. To correct this map, give plots that were measured for it."
        )
    if len(new) < len(sample.visits):
        journal.decide("The visits that trained the model do not correct the totals of this map.")
    is_independent = len(new) == len(sample.visits) and not same_ids
    return ReferenceSample(replace(sample, visits=new), held_out, season, is_independent)


def refuse_training_places(task: TileTask, footprints: GeoSeries, dates: pd.Series | None) -> None:
    """Refuse new plots that have exactly the features of training plots, and so lie where they do.

    `task` maps the training imagery. Ids and values cannot show this if both have been changed.
    """
    model = task.model
    if footprints.empty or model.imagery is None or (dates is None and task.stack.varies_in_time):
        return
    samples = sample_plots(task.stack, footprints, dates)
    encoded = model.fitted.encode(samples.values[samples.status == USED])
    share = np.mean(model.applicability.dissimilarity_index(encoded) < SAME_FEATURES)
    by_chance = pd.DataFrame(model.applicability.plots).duplicated(keep=False).mean()
    if share > MAX_SHARE_AT_TRAINING_PLOTS + 2 * by_chance:
        raise InputError(
            f"{share:.0%} of the new plots lie where training plots do, and the map fits those "
            "places too well. Give them the ids and values that they had in training, or fit the "
            "model again."
        )


def empty_reference(grid: Grid, season: Season) -> ReferenceSample:
    """Return a sample of no plots, with a projection that is centred on the grid."""
    x, y = grid.centres(np.array([grid.rows // 2]), np.array([grid.columns // 2]))
    columns = ["id", "x", "y", "observed", "weight", "plot", "sampling_unit", *LOCATION]
    visits = pd.DataFrame(columns=columns, dtype=float)
    sample = Sample(visits, None, LocalProjection.around(x, y, grid.crs), CRS(grid.crs))
    return ReferenceSample(sample, pd.Series(dtype=float), season)
