"""The sentences of the methods paragraph that describe the fitted model."""

import math
from collections.abc import Iterator

from phytomass.models.learners.specs import LEARNERS
from phytomass.models.pipeline import ModelPipeline
from phytomass.models.pipeline_steps import PipelineSteps
from phytomass.models.settings import SelectionSettings
from phytomass.report.wording import counted, distance, importance_name, joined, percent

WEIGHTINGS = {
    "stacking": "non-negative least squares on held-out predictions",
    "entropy": "the entropy of held-out relative errors (favouring similar errors)",
    "entropy-printed": "the entropy of held-out relative errors (favouring varied errors)",
}
SEARCHES = {
    "grid": "grid search",
    "random": "random search ({trials} trials)",
    "bayesian": "Bayesian search (a Gaussian process with expected improvement, {trials} trials)",
}


def model_sentences(pipeline: ModelPipeline) -> Iterator[str]:
    """Describe each step that ran. A step that was asked for but skipped is not mentioned."""
    steps = pipeline.pooled_
    if steps.diagnostics["selection"].method != "none":
        yield f"{_selection(steps.selection)}. This left {counted(len(steps.kept), 'feature')}."
    yield _learner(steps)
    if "tuning" in steps.diagnostics:
        yield _tuning(steps)
    if "kriging" in steps.diagnostics:
        yield _kriging(steps)
    if any(fit.regressor.uses_location for fit, _ in steps.members):
        yield "The model also had a spatial term, which depends on the distance to the plots."
    if pipeline.strata_:
        yield (
            f"Each stratum with at least {steps.model.smallest_stratum} plots had its own model, "
            "fitted by the same steps. Any other stratum used the model of all plots."
        )
    yield "Missing values of a feature were replaced by its median at the training plots."
    if math.isfinite(bound := pipeline.lower_bound):
        yield f"Estimates below {bound:g} were set to {bound:g}."
    yield "Every step that uses the target was repeated within each cross-validation fold."


def _selection(selection: SelectionSettings) -> str:
    measures = [importance_name(measure) for measure in selection.importance]
    learner = LEARNERS[selection.learner].label
    ranked = f"{' and by '.join(measures)} importance in {learner}"
    scored = f"the lowest error in an inner {selection.folds}-fold cross-validation"
    return {
        "vsurf": "Features were selected by VSURF's thresholding, interpretation and prediction "
        "steps (Genuer et al. 2010)",
        "elimination": f"Recursive feature elimination ranked the features by {ranked}, and kept "
        f"the subset with {scored}",
        "top-k": f"Features were ranked by {ranked}, and the top k were kept. We chose the k (at "
        f"most {selection.most}) with {scored}",
        "pearson": f"Up to {selection.most} features were kept by {measures[0]} importance in "
        f"{learner}. If any features were correlated with the target (Pearson's r, p ≤ "
        f"{selection.significance:g}), only those were considered",
    }[selection.method]


def _learner(steps: PipelineSteps) -> str:
    if steps.model.learner == "blend":
        weights = {LEARNERS[fit.name].label: weight for fit, weight in steps.members}
        return _blend(weights, WEIGHTINGS[steps.model.blend])
    if steps.model.learner == "auto":
        return _blend(steps.members[0][0].estimator.weights_, "errors in an inner cross-validation")
    return f"The model was {LEARNERS[steps.model.learner].cited_label}."


def _blend(weights: dict[str, float], rule: str) -> str:
    members = joined(f"{name} ({percent(weight)})" for name, weight in weights.items() if weight)
    return f"The model was a blend, weighted by {rule}: {members}."


def _tuning(steps: PipelineSteps) -> str:
    tuning = steps.tuning
    search = SEARCHES[tuning.method].format(trials=tuning.trials)
    return (
        f"Hyperparameters were tuned by {search}, to minimise the RMSE in an inner "
        f"{tuning.folds}-fold cross-validation."
    )


def _kriging(steps: PipelineSteps) -> str:
    summary, method = steps.diagnostics["kriging"], f"{steps.model.kriging} kriging"
    if not summary.kept:
        return (
            f"We tried {method} of the held-out residuals, but it did not help in an inner "
            "cross-validation."
        )
    variogram = summary.variogram
    return (
        f"Held-out residuals were interpolated by {method} and added to the estimates. The "
        f"variogram was {variogram.shape}, with a nugget of "
        f"{percent(variogram.nugget / variogram.sill)} of the sill and a practical range of "
        f"{distance(variogram.practical_range)}."
    )
