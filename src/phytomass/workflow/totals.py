"""Totals of a finished map, from the plots that may speak for it."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.columns import GROUP, LOCATION
from phytomass.core.errors import listing
from phytomass.estimation.totals import MIN_UNITS, MODEL_BASED, ReferenceSample, Totals
from phytomass.estimation.zonal import WHOLE
from phytomass.estimation.zones import Regions
from phytomass.features.pixels import features_at
from phytomass.features.stack import FeatureStack
from phytomass.geo.regions import PolygonRegions
from phytomass.mapping.study_area import StudyArea
from phytomass.training.trainer import TrainingResult
from phytomass.workflow.mapmaking import Tallies

PARTLY_OUTSIDE = "part of this zone lies outside the map's area, and is not counted"


@dataclass(frozen=True, eq=False)
class Accounting:
    site: StudyArea
    zones: Regions | None
    strata: Regions | None
    used: pd.DataFrame  # the plots, in the order of the model's training rows
    stack: FeatureStack  # of all the features that any fold could keep
    fit: TrainingResult
    tallies: Tallies
    date: dt.date | None
    workers: int

    def table(self) -> pd.DataFrame:
        study, tallies, names = self.site.study, self.tallies, self._zone_names()
        totals = Totals(
            tallies.sums,
            self._members(),
            tallies.sample,
            self._evidence(),
            self.fit.model.target.unit,
            study.validation.level,
            study.totals.carbon_fraction,
        )
        table = totals.table(names)
        self._note_plots(table.iloc[0])
        if self.zones is not None:
            self._note_zones(table)
        return table

    @property
    def population(self) -> str:
        """What the totals are of."""
        settings = self.site.study.map
        ground = f"the area of {settings.area.name}" if settings.area else "the rasters' extent"
        if settings.mask is None:
            return ground
        return f"{ground}, within class {listing(settings.mask.keep)} of '{settings.mask.source}'"

    @property
    def _design(self) -> str | None:
        return self.site.study.plots.design if self.site.study.plots else None

    def _evidence(self) -> ReferenceSample:
        X, y, held_out = self.fit.assessment.X, self.fit.assessment.y, self.fit.for_totals
        plots = X[LOCATION].assign(
            observed=y,
            residual=y - held_out.predicted(0),
            unit=X[GROUP],
            in_season=self._in_season(),
        )
        shares = np.array([len(test) / len(y) for _, test in held_out.scheme.splits])
        if "measured" in self.used:
            plots["in_season"] &= self.used["measured"]
        return ReferenceSample(self._design, plots, self._refitted, shares)

    def _refitted(self) -> Array:
        """The model of a fold may have kept features that the map had no need of."""
        refits = [outcome.model for outcome in self.fit.for_totals.results if outcome.model]
        sample = self.tallies.sample.reset_index(drop=True)
        lacking = sorted({column for model in refits for column in model.columns} - set(sample))
        if lacking:
            stack = self.stack.subset(lacking)
            date = self.site.date(stack.varies_in_time, self.used.get("date"))
            pixels = sample[["@row", "@column"]].to_numpy()
            sample = sample.join(features_at(stack, pixels, date, self.workers))
        return np.array([model.predict(sample) for model in refits])

    def _in_season(self) -> pd.Series:
        """Every plot, unless the map is of one day or plots were visited more than once."""
        study, dates = self.site.study, self.used.get("date")
        day = self.date or study.map.date
        revisited = (self.used.duplicated("id") | self.used.duplicated(["x", "y"])).any()
        if dates is not None and day is None and revisited and dates.nunique() > 1:
            scenes = sorted(
                date for source in self.site.predictors.values() for date in source.dates
            )
            day = scenes[len(scenes) // 2] if scenes else None
            if day is None and self._design:
                journal.warn(
                    "Plots were revisited and the imagery has no date, so the totals are of the "
                    "mean over all visits. Set [map] date for those of one season."
                )
        if dates is None or day is None:
            return pd.Series(True, self.used.index)
        near = (dates - pd.Timestamp(day)).abs() <= pd.Timedelta(days=study.totals.season_days)
        if self._design and not near.all():
            journal.warn(
                f"Only the {near.sum()} of {len(near)} plots surveyed within "
                f"{study.totals.season_days} days of {day} correct the totals; "
                "[totals] season_days changes that."
            )
        return near

    def _members(self) -> pd.DataFrame:
        """A plot's stratum is the one it was drawn in, where the table names it as the map does."""
        members = self.tallies.plots
        if self.strata is None:
            return members
        codes = {
            self.strata.name(c): c for c in self.tallies.sums["stratum"].unique() if c != WHOLE
        }
        named = members["plot"].map(self.used["stratum"])
        drawn = named.map(codes)
        # Names can also agree by chance, as when polygons are merely numbered.
        astray = (drawn != members["stratum"])[members["zone"] == WHOLE].groupby(named).mean()
        if (astray > 0.5).any():
            journal.warn(
                f"Most plots of stratum {listing(astray.index[astray > 0.5])} lie in none of that "
                "name in [totals] strata, so every plot is given the stratum that it lies in."
            )
            return members
        return members.assign(stratum=drawn.astype(int))

    def _zone_names(self) -> dict[int, str]:
        if self.zones is None:
            return {}
        polygons = isinstance(self.zones, PolygonRegions)
        found = self.tallies.sums["zone"].unique()
        codes = range(len(self.zones.names)) if polygons else found[found != WHOLE]  # type: ignore[union-attr]
        names = {code: self.zones.name(code) for code in codes}
        return {code: "all (a zone)" if name == "all" else name for code, name in names.items()}

    def _note_plots(self, whole: pd.Series) -> None:
        inside = (self.tallies.plots["zone"] == WHOLE).sum()
        journal.decide(f"Totals are of {self.population}.")
        if outside := len(self.used) - inside:
            journal.decide(
                f"{outside} of {len(self.used)} plots lie outside the mapped ground. They trained "
                "the model, but do not correct its totals."
            )
        plots = self.site.study.plots
        if self._design and whole["estimator"] == MODEL_BASED:
            journal.warn(
                f"The {self._design} design cannot be used, so the total is model-based: it needs "
                f"{MIN_UNITS} sampling units on the map, and 2 in each of strata that cover "
                "the area."
            )
        elif self._design and plots and plots.outliers:
            journal.warn("Screening outliers from a probability sample biases its totals.")
        if pd.notna(whole["note"]):
            journal.warn(f"There is {whole['note']}.")

    def _note_zones(self, table: pd.DataFrame) -> None:
        share = table["area_ha"].iloc[1:].sum() / table["area_ha"].iloc[0]
        if abs(share - 1) > 0.001:
            journal.warn(f"The zones do not sum to 'all': they cover {share:.1%} of its area.")
        else:
            journal.decide(
                "Each zone is estimated on its own, so their totals need not sum to 'all'."
            )
        if isinstance(self.zones, PolygonRegions):
            shapes, outline = self.zones.shapes, self.site.population.outline
            beyond = shapely.area(shapely.difference(shapes, outline)) > 0.01 * shapely.area(shapes)
            cut = table.index[1:][beyond]
            table.loc[cut, "note"] = table.loc[cut, "note"].fillna(PARTLY_OUTSIDE)
            if beyond.any():
                journal.warn(
                    f"These zones reach beyond the map's area, and only the part inside it is "
                    f"counted: {listing(table.loc[cut, 'zone'])}."
                )
