"""The model, in the sentences of a methods paragraph."""

from phytomass.models.fitting import SPATIAL_LEARNERS
from phytomass.models.learners.catalogue import unavailable
from phytomass.models.settings import ModelSettings, SelectionSettings, TuningSettings

LEARNERS = {
    "auto": "a blend of unlike learners, weighted on inner folds",
    "gaussian-process": "a Gaussian process",
    "forest": "a random forest",
    "extra-trees": "extremely randomised trees",
    "xgboost": "XGBoost",
    "lightgbm": "LightGBM",
    "catboost": "CatBoost",
    "gradient-boosting": "gradient-boosted trees",
    "adaboost": "AdaBoost.R2 over regression trees",
    "adaboost-forest": "AdaBoost.R2 over random forests",
    "cubist": "Cubist",
    "svr": "support vector regression",
    "knn": "k nearest neighbours",
    "neural-network": "a neural network",
    "ridge": "ridge regression",
    "mean": "the mean of the plots",
}
WEIGHTINGS = {
    "stacking": "non-negative least squares on out-of-fold predictions",
    "entropy": "the entropy of out-of-fold relative errors, favouring even errors",
    "entropy-printed": "the entropy of out-of-fold relative errors, favouring uneven errors",
}
SEARCHES = {
    "grid": "grid search",
    "random": "random search ({trials} trials)",
    "bayesian": "Bayesian search (a Gaussian process with expected improvement, {trials} trials)",
}


def describe(selection: SelectionSettings, model: ModelSettings, tuning: TuningSettings) -> str:
    sentences = [
        _selection(selection),
        _learner(model),
        _tuning(tuning) if model.learner not in (*SPATIAL_LEARNERS, "mean") else "",
        _kriging(model),
        _strata(model),
        "Gaps in the predictors were filled with training medians, and estimates were floored at "
        "zero. Every step that sees the target was repeated within each validation fold.",
    ]
    return " ".join(filter(None, sentences))


def _selection(selection: SelectionSettings) -> str:
    measures = [kind.upper() if kind == "shap" else kind for kind in selection.importance]
    ranked = f"{' and by '.join(measures)} importance in {LEARNERS[selection.learner]}"
    scored = f"the least error on {selection.folds} inner folds"
    return {
        "none": "",
        "vsurf": "Features were selected by VSURF's thresholding, interpretation and prediction "
        "steps (Genuer, Poggi and Tuleau-Malot, 2010).",
        "elimination": f"Features were eliminated recursively by {ranked}, keeping the subset "
        f"with {scored}.",
        "top-k": f"Features were ranked by {ranked}, and the top number (at most "
        f"{selection.most}) with {scored} was kept.",
        "pearson": f"Of the features correlated with the target (Pearson, p ≤ "
        f"{selection.significance:g}), up to {selection.most} were kept by {measures[0]} "
        f"importance in {LEARNERS[selection.learner]}.",
    }[selection.method]


def _learner(model: ModelSettings) -> str:
    if model.learner != "blend":
        return f"The model was {LEARNERS[model.learner]}."
    members = ", ".join(LEARNERS[name] for name in model.members if not unavailable(name))
    return f"The model was a blend ({members}), weighted by {WEIGHTINGS[model.blend]}."


def _tuning(tuning: TuningSettings) -> str:
    if tuning.method == "none":
        return ""
    search = SEARCHES[tuning.method].format(trials=tuning.trials)
    return f"Settings were chosen by {search}, minimising RMSE on {tuning.folds} inner folds."


def _kriging(model: ModelSettings) -> str:
    if model.kriging == "none":
        return ""
    shape = "exponential, Gaussian or spherical" if model.variogram == "best" else model.variogram
    return (
        f"Held-out residuals were interpolated by {model.kriging} kriging with a fitted {shape} "
        "variogram, and added only if they lowered the error on inner folds."
    )


def _strata(model: ModelSettings) -> str:
    if not model.strata:
        return ""
    return (
        f"Each stratum with at least {model.smallest_stratum} plots had its own model; the others "
        "used the model of all plots."
    )
