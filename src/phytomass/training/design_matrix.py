"""The design matrix: the plots' features, with the reserved columns that folds and kriging read."""

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.columns import FOLD, GROUP, LOCATION, RESERVED, STRATUM
from phytomass.core.errors import InputError, listing
from phytomass.geo.projection import LocalProjection
from phytomass.mapping.study_area import StudyArea
from phytomass.splitters.groups import connected_groups, pair_key
from phytomass.training.plot_features import PlotFeatures
from phytomass.workflow.study import Study

MIN_PLOTS = 12


def design_matrix(
    study: Study, dataset: PlotFeatures, site: StudyArea | None, workers: int
) -> tuple[pd.DataFrame, LocalProjection | None]:
    used = dataset.used
    _require_enough(dataset, used)
    X, frame = dataset.values.reset_index(drop=True), None
    if taken := [name for name in X if name in RESERVED]:
        raise InputError(f"The names {listing(taken)} are reserved. Rename those predictors.")
    keys = [used["group"]] if "group" in used else []
    if dataset.plots.crs is not None and used[["x", "y"]].notna().all(axis=None):
        x, y = used["x"].to_numpy(), used["y"].to_numpy()
        frame = LocalProjection.around(x, y, dataset.plots.crs)
        X = X.join(pd.DataFrame(frame.project(x, y, dataset.plots.crs), columns=LOCATION))
        keys.append(pair_key(X[LOCATION].to_numpy()))
    if site is not None:
        keys.append(pair_key(dataset.pixels(site.grid)))
    reserved = {GROUP: connected_groups(len(X), *keys)}
    if "fold" in used:
        reserved[FOLD] = _given_folds(used, reserved[GROUP], study)
    if study.model.strata is True:
        reserved[STRATUM] = used["stratum"]
    elif study.strata_source and site:
        reserved[STRATUM] = dataset.classes(site, study.strata_source, workers).to_numpy()
    return X.join(pd.DataFrame(reserved)), frame


def _require_enough(dataset: PlotFeatures, used: pd.DataFrame) -> None:
    if len(used) < MIN_PLOTS:
        raise InputError(
            f"Too few plots to fit and validate a model ({dataset.status_counts}). "
            f"At least {MIN_PLOTS} must be usable, and 30 or more are advisable: add plots."
        )
    if used["target"].nunique() == 1:
        raise InputError(
            f"The target '{dataset.plots.target.name}' is constant: {used['target'][0]:g} at every "
            "plot, so there is nothing to model. Check that [plots] target names the right column."
        )


def _given_folds(used: pd.DataFrame, groups: np.ndarray, study: Study) -> np.ndarray:
    column = f"[validation] fold_column '{study.validation.fold_column}'"
    folds = used["fold"]
    if "group" in used and (split := folds.groupby(used["group"]).transform("nunique") > 1).any():
        raise InputError(
            f"{column} parts plots of one group, or visits to one plot: "
            f"{listing(used['id'][split].unique())}. Give each group a single fold."
        )
    whole = folds.groupby(groups).transform("first")
    if (moved := whole != folds).any():
        journal.warn(
            f"{column} parts plots that share a location or a pixel, so these are moved to their "
            f"neighbour's fold: {listing(used['id'][moved])}."
        )
    if whole.nunique() < 2:
        raise InputError(f"{column} holds a single fold. It needs at least two.")
    return np.asarray(pd.factorize(whole, sort=True)[0])
