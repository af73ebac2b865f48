"""Create a learner from its name."""

from dataclasses import fields
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from phytomass.core.errors import InputError, listing, suggestion
from phytomass.models.learners.base import check_parameters
from phytomass.models.learners.specs import LEARNERS


def unavailable(name: str) -> str | None:
    """Return why this learner cannot run here and what to do about it, or None if it can run."""
    if library := LEARNERS[name].library:
        try:
            import_module(library.module)
        except (ImportError, OSError, ValueError) as error:  # XGBoost raises ValueError
            cause = str(error).strip().partition("\n")[0]
            return f"The {library.module} library cannot be loaded ({cause}). {library.remedy}"
    return None


def make_learner(name: str, seed: int = 0, /, **hyperparameters: Any) -> Any:
    """Return an unfitted scikit-learn regressor that runs on one thread and has `export()`.

    Examples
    --------
    >>> make_learner("knn", n_neighbors=3)
    KNN(n_neighbors=3)
    """
    if name not in LEARNERS:
        raise InputError(f"There is no learner named '{name}'. {suggestion(name, LEARNERS)}")
    spec = LEARNERS[name]
    if spec.spatial and hyperparameters:
        raise InputError(
            f"The {name} learner fits its own hyperparameters, so it does not take "
            f"{listing(hyperparameters)}. Remove [model.parameters.{name}]."
        )
    learner_class = resolve_name(f"phytomass.models.{spec.class_path}")
    known = [field.name for field in fields(learner_class)]
    for key in hyperparameters:
        if key not in known:
            advice = suggestion(key, known) if known else "It takes none."
            raise InputError(f"The {name} learner has no hyperparameter '{key}'. {advice}")
    seeded = {"random_state": seed} if "random_state" in known else {}
    learner = learner_class(**{**spec.defaults, **seeded, **hyperparameters})
    check_parameters(learner, f"The {name} learner")
    if reason := unavailable(name):
        raise InputError(reason)
    return learner
