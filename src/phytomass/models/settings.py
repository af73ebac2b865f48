"""The [selection], [model] and [tuning] sections of a study."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from phytomass.core.errors import InputError
from phytomass.core.settings import OneOrMany, Settings
from phytomass.models.learners.specs import LEARNERS, NON_SPATIAL_LEARNERS, Number

if TYPE_CHECKING:  # a type checker cannot read names that are listed at run time
    LearnerName = str
    NonSpatialLearnerName = str
    LearnerOrBlend = str
else:
    LearnerName = Literal[*LEARNERS]
    NonSpatialLearnerName = Literal[*NON_SPATIAL_LEARNERS]
    LearnerOrBlend = Literal[*LEARNERS, "blend"]

Importance = Literal["impurity", "gain", "permutation", "shap"]
Weighting = Literal["entropy", "entropy-printed", "stacking"]
Kriging = Literal["none", "simple", "ordinary"]
Search = Literal["none", "grid", "random", "bayesian"]
Shape = Literal["exponential", "gaussian", "spherical"]

Parameters = dict[str, bool | Number | str]


def _ascending(bounds: tuple[Number, Number]) -> tuple[Number, Number]:
    if bounds[0] >= bounds[1]:
        raise InputError(f"The range {list(bounds)} is empty. Write it as [lowest, highest].")
    return bounds


Range = Annotated[tuple[Number, Number], AfterValidator(_ascending)]
Choices = Annotated[tuple[bool | Number | str, ...], Field(min_length=1, max_length=1000)]


class SelectionSettings(Settings):
    """Which features the learners see. Selection is repeated inside every fold."""

    method: Literal["none", "vsurf", "elimination", "top-k", "pearson"] = "none"
    """`vsurf`: its three steps. `elimination`: drop the least important features, rank again, and
    keep the best size. `top-k`: rank once and keep the best number. `pearson`: the most important
    features that also correlate significantly with the target."""

    learner: NonSpatialLearnerName = "forest"
    """The learner that ranks features and scores subsets. VSURF always grows forests."""

    parameters: dict[NonSpatialLearnerName, Parameters] = Field(default_factory=dict)
    """Settings of that learner, by its name, as in `forest = { n_estimators = 100 }`."""

    importance: Annotated[tuple[Importance, ...], OneOrMany] = Field(
        default=("permutation",), min_length=1
    )
    """The measures to rank by. Of several, the one with the best subset wins; `pearson` takes the
    first."""

    step: float = Field(default=0.25, ge=0, lt=1)
    """The share of the features dropped from one subset to the next; 0 drops one at a time."""

    most: int = Field(default=30, ge=1, le=100_000)
    """The most features that `top-k` and `pearson` keep."""

    significance: float = Field(default=0.05, gt=0, le=1)
    """The largest p-value of a correlation that `pearson` accepts."""

    folds: int = Field(default=3, ge=2, le=100)
    """Inner folds on which subsets are scored."""

    vsurf: dict[str, Number] = Field(default_factory=dict)
    """Arguments of `phytomass.VSURF`, such as its numbers of trees and forests."""


class ComparisonModel(Settings):
    """A model that is scored beside the delivered one, on the same selected features."""

    learner: LearnerOrBlend
    """Its learner."""

    blend: Weighting | None = None
    """Its weighting, if it is a blend; by default the delivered model's."""

    kriging: Kriging = "none"
    """Whether its residuals are kriged."""

    tuning: Search | None = None
    """Its search; by default the study's."""

    every_set: bool = True
    """Score it on every feature set, rather than on the delivered set alone."""


class ModelSettings(Settings):
    """The model that is delivered, and those it is compared with."""

    learner: LearnerOrBlend = "forest"
    """The delivered learner, or `blend` for a weighted mean of `members`."""

    parameters: dict[LearnerName, Parameters] = Field(default_factory=dict)
    """Fixed settings by learner, as in `xgboost = { max_depth = 4 }`. These are never tuned."""

    members: tuple[LearnerName, ...] = Field(
        default=("catboost", "lightgbm", "forest", "xgboost"), min_length=1
    )
    """The learners of a blend."""

    blend: Weighting = "stacking"
    """How held-out errors set a blend's weights. `stacking`: non-negative least squares.
    `entropy`: more weight to members whose relative errors are even. `entropy-printed`: the
    reverse, as the method was published. Both entropy forms ignore the size of the errors."""

    kriging: Kriging = "none"
    """Add kriged residuals, where they help on held-out plots. `simple` takes their mean to be 0;
    `ordinary` estimates it."""

    variogram: Literal["best", Shape] = "best"
    """The variogram's shape; `best` fits all three."""

    strata: bool | str | None = None
    """Fit a model per stratum: the name of a `classes` source, or true for `[plots] stratum`."""

    smallest_stratum: int = Field(default=30, ge=10, le=1_000_000)
    """Strata with fewer training plots are predicted by the model of all plots pooled."""

    importance: Importance | None = None
    """The importance that is reported; `shap` also draws a SHAP summary. By default the learner's
    own measure, or permutation if it has none."""

    compare: tuple[ComparisonModel, ...] = Field(default=(), max_length=100)
    """Other models to score: learner names, or tables such as
    `{ learner = "xgboost", tuning = "grid" }`. The mean and a plain forest are always added."""

    feature_sets: dict[str, tuple[str, ...]] = Field(default_factory=dict, max_length=50)
    """Named sets of features to compare. Each lists families (`band`, `index`, `texture`,
    `component`, `context`, `column`), kinds of source (`optical`, `radar`...) or patterns of names
    (`*_B8`, or `optical:*_B8` within one kind). The largest set that can be mapped is delivered. A
    set that begins with `column` is left out of a study without columns, and an empty list removes
    one of the recipe's sets. By default there is one set, of all features."""

    @field_validator("compare", mode="before")
    @classmethod
    def _names_are_learners(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple):
            return given
        return [{"learner": rival} if isinstance(rival, str) else rival for rival in given]

    def learners_in(self, learner: LearnerOrBlend) -> tuple[LearnerName, ...]:
        return self.members if learner == "blend" else (learner,)


class TuningSettings(Settings):
    """The search for each learner's settings. It is repeated inside every fold."""

    method: Search = "none"
    """`bayesian` is a Gaussian process with expected improvement."""

    trials: int = Field(default=12, ge=2, le=2000)
    """Settings tried by a random or Bayesian search, and roughly by a grid made from `ranges`."""

    folds: int = Field(default=3, ge=2, le=100)
    """Inner folds behind tuning and blend weights."""

    grid: dict[NonSpatialLearnerName, dict[str, Choices]] = Field(default_factory=dict)
    """Values to try by learner, as in `xgboost = { max_depth = [2, 4] }`. A learner without any
    gets an even grid over its `ranges`."""

    ranges: dict[NonSpatialLearnerName, dict[str, Range]] = Field(default_factory=dict)
    """Lowest and highest values by learner, as in `xgboost = { learning_rate = [0.01, 0.3] }`,
    over the built-in ones. Two integers give integers; a span of ten times or more is searched on
    a log scale."""
