"""Every learner by name."""

from dataclasses import fields
from importlib import import_module
from typing import Any

from phytomass.core.errors import InputError, suggestion
from phytomass.models.learners.adaboost import AdaBoost, AdaBoostForest
from phytomass.models.learners.base import Learner, check_parameters
from phytomass.models.learners.boosters import CatBoost, LightGBM, XGBoost
from phytomass.models.learners.cubist import Cubist
from phytomass.models.learners.forest import RandomForest
from phytomass.models.learners.gradient_boosting import GradientBoosting
from phytomass.models.learners.layers import Mean, NeuralNetwork, Ridge
from phytomass.models.learners.neighbours import KNN
from phytomass.models.learners.svr import SVR

LEARNERS: dict[str, Any] = {
    "forest": RandomForest,
    "extra-trees": RandomForest,
    "xgboost": XGBoost,
    "lightgbm": LightGBM,
    "catboost": CatBoost,
    "gradient-boosting": GradientBoosting,
    "adaboost": AdaBoost,
    "adaboost-forest": AdaBoostForest,
    "cubist": Cubist,
    "svr": SVR,
    "knn": KNN,
    "neural-network": NeuralNetwork,
    "ridge": Ridge,
    "mean": Mean,
}
_PRESETS = {"extra-trees": {"extremely_randomized": True}}

_OPENMP = (
    "It needs the system's OpenMP library: "
    "`apt-get install libgomp1` on Debian or Ubuntu, `brew install libomp` on macOS."
)
_REMEDIES = {
    "xgboost": _OPENMP,
    "lightgbm": _OPENMP,
    "catboost": "Reinstall phytomass.",
    "cubist": "It is an extra, under the GPL: `pip install cubist`.",
}


def unavailable(name: str) -> str | None:
    """Why this learner cannot run here and what to do about it, or None if it can."""
    if name in _REMEDIES:
        try:
            import_module(name)
        except (ImportError, OSError, ValueError) as error:  # XGBoost raises the last
            cause = str(error).strip().partition("\n")[0]
            return f"The {name} library cannot be loaded ({cause}). {_REMEDIES[name]}"
    return None


def make_learner(name: str, random_state: int = 0, **params: Any) -> Learner:
    """An unfitted scikit-learn regressor that runs on one thread and has `export()`."""
    if name not in LEARNERS:
        raise InputError(f"There is no learner named '{name}'. {suggestion(name, LEARNERS)}")
    known = [field.name for field in fields(LEARNERS[name])]
    for key in params:
        if key not in known:
            advice = suggestion(key, known) if known else "It takes none."
            raise InputError(f"The {name} learner has no parameter '{key}'. {advice}")
    seed = {"random_state": random_state} if "random_state" in known else {}
    learner: Learner = LEARNERS[name](**_PRESETS.get(name, {}) | seed | params)
    check_parameters(learner, f"The {name} learner")
    if reason := unavailable(name):
        raise InputError(reason)
    return learner
