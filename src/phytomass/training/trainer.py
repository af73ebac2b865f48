"""Validating the study's models, and making the delivered one ready to save."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.cache import Cache
from phytomass.core.columns import FOLD, GROUP, LOCATION, STRATUM
from phytomass.core.fingerprint import digest
from phytomass.geo.projection import LONLAT, LocalProjection, transformer
from phytomass.mapping.saved_model import ImageryRecord, ReferencePlots, SavedModel
from phytomass.mapping.study_area import StudyArea
from phytomass.mapping.training_fingerprint import table_fingerprint
from phytomass.models.candidates import Candidate, plan_candidates
from phytomass.models.fitted import FittedModel
from phytomass.training.design_matrix import design_matrix
from phytomass.training.plot_features import PlotFeatures
from phytomass.validation import scores
from phytomass.validation.assessment import Assessment
from phytomass.validation.cross_validation import CrossValidator, HeldOutPredictions
from phytomass.validation.intervals import Intervals, min_plots
from phytomass.validation.schemes import CVPlanner
from phytomass.workflow.study import Study

MAX_ANCHORS = 300


@dataclass(frozen=True, eq=False)
class TrainingResult:
    assessment: Assessment
    model: SavedModel
    for_totals: HeldOutPredictions  # if totals were asked for, with the model of each fold


@dataclass(frozen=True, eq=False)
class Trainer:
    study: Study
    dataset: PlotFeatures
    site: StudyArea | None

    def fit(self, *, for_totals: bool, workers: int, cache: Cache) -> TrainingResult:
        study, used = self.study, self.dataset.used
        X, frame = design_matrix(study, self.dataset, self.site, workers)
        y = used["target"].to_numpy(float)
        planner = CVPlanner(study.validation, X, y, study.seed, self._prediction_points(frame))
        compared = [
            planner.headline(),
            *planner.extra_schemes(used.get("date"), used.get("origin")),
        ]
        # A holdout tests too few plots to calibrate a map.
        partial = len(compared[0].tested) < len(y)
        calibration = planner.scheme(planner.default_strategy) if partial else compared[0]
        supporting = [calibration] if partial else []
        if for_totals:
            sampled = study.plots is not None and study.plots.design is not None
            supporting.append(planner.scheme("random" if sampled else planner.default_strategy))
        evaluation = CrossValidator(self._candidates(planner), X, y, calibration.folds(len(y)))
        settings = study.model_dump_json(
            include={"seed", "selection", "model", "tuning", "validation"}
        )
        key = digest(settings, self.dataset.features, planner.prediction_points)
        fitted, held_out = evaluation.run(
            compared, supporting, workers=workers, cache=cache, key=key
        )
        return TrainingResult(
            self._assess(evaluation, fitted, [held_out[p] for p in compared], planner, frame),
            self._saved(evaluation, fitted[0].estimator.export(), held_out[calibration], frame),
            held_out[supporting[-1] if for_totals else calibration],
        )

    def _prediction_points(self, frame: LocalProjection | None) -> Array | None:
        if self.site is None or frame is None:
            return None
        x, y = self.site.population.spread_points(next(iter(self.site.predictors.values())))
        return frame.project(x, y, self.site.grid.crs) if len(x) else None

    def _candidates(self, planner: CVPlanner) -> list[Candidate]:
        study = self.study
        return plan_candidates(
            study.selection,
            study.model,
            study.tuning,
            self.dataset.features,
            splitter=planner.inner_splitter(),
            seed=study.seed,
            mappable=self.site is not None,
        )

    def _assess(
        self,
        evaluation: CrossValidator,
        fitted: list[Candidate],
        held_out: list[HeldOutPredictions],
        planner: CVPlanner,
        frame: LocalProjection | None,
    ) -> Assessment:
        X, settings, used = evaluation.X, self.study.validation, self.dataset.used
        tables = [
            scores.prediction_table(evaluation, each, settings.level, 0.0) for each in held_out
        ]
        headline = tables[0][tables[0]["delivered"]]
        tests = [scores.paired_tests(table, X[GROUP]) for table in tables if settings.paired_tests]
        subsets = used.filter(["stratum", "origin", "measured"])
        return Assessment(
            X=X,
            y=evaluation.y,
            candidates=fitted,
            metrics=scores.metric_table(tables, subsets.assign(**_strata_of(X))),
            predictions=_prediction_file(headline, used, given_folds=FOLD in X),
            held_out=pd.concat(tables, ignore_index=True),
            classes=scores.class_table(headline),
            comparisons=pd.concat(tests, ignore_index=True) if tests else None,
            frame=frame,
            prediction_points=planner.prediction_points,
        )

    def _saved(
        self,
        evaluation: CrossValidator,
        fitted: FittedModel,
        held_out: HeldOutPredictions,
        frame: LocalProjection | None,
    ) -> SavedModel:
        plots, y, level = self.dataset.plots, evaluation.y, self.study.validation.level
        if len(y) < min_plots(level):
            journal.warn(
                f"{level:.0%} intervals need at least {min_plots(level)} plots. "
                f"Those from these {len(y)} are too narrow; lower [validation] level."
            )
        imagery, inputs = self._imagery(fitted)
        return SavedModel(
            target=plots.target,
            recipe=self.study.recipe,
            fitted=fitted,
            intervals=Intervals.calibrate(y, held_out.predicted(0), held_out.dissimilarity, level),
            non_spatial_intervals=Intervals.calibrate(
                y, held_out.non_spatial, held_out.dissimilarity, level
            ),
            applicability=evaluation.applicability(fitted, np.arange(len(y))),
            training_fingerprint=inputs,
            imagery=imagery,
            projection=frame if fitted.uses_location else None,
            reference_plots=None
            if imagery or frame is None
            else _anchors(evaluation.X, fitted, frame),
        )

    def _imagery(self, fitted: FittedModel) -> tuple[ImageryRecord | None, str]:
        site, features = self.site, self.study.features
        if site is None or self.dataset.stack is None:
            return None, table_fingerprint(self.dataset.plots.predictors[list(fitted.columns)])
        stack = self.dataset.stack.subset(fitted.columns)
        strata = self.study.strata_source if fitted.uses_strata else None
        state = replace(stack.state, source_keys={n: site.scene_keys(n) for n in stack.sources})
        record = ImageryRecord(state, features.composite, features.terrain_correction, strata)
        date = site.date(stack.varies_in_time, self.dataset.used.get("date"))
        return record, site.identity(stack.sources, date)


def _strata_of(X: pd.DataFrame) -> dict[str, pd.Series]:
    return {"stratum": X[STRATUM].convert_dtypes().astype(str)} if STRATUM in X else {}


def _prediction_file(headline: pd.DataFrame, used: pd.DataFrame, given_folds: bool) -> pd.DataFrame:
    tested = used.iloc[headline["row"]].reset_index(drop=True)
    values = headline[["fold", "observed", "predicted", "lower", "upper"]].reset_index(drop=True)
    if given_folds:
        values["fold"] = (
            tested["fold"].groupby(values["fold"]).transform(lambda f: f.mode().iloc[0])
        )
    return pd.concat([tested["id"], values, tested.filter(["date"])], axis=1)


def _anchors(X: pd.DataFrame, fitted: FittedModel, frame: LocalProjection) -> ReferencePlots:
    chosen = X.sample(min(len(X), MAX_ANCHORS), random_state=0)
    longitude, latitude = transformer(frame.crs, LONLAT).transform(*chosen[LOCATION].to_numpy().T)
    numbers = chosen[list(fitted.columns)].apply(
        lambda c: pd.to_numeric(c.astype(object), errors="coerce")
    )
    return ReferencePlots(
        longitude, latitude, {name: c.to_numpy(float) for name, c in numbers.items()}
    )
