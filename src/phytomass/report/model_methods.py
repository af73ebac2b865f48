"""The model's sentences in the methods paragraph, written from the fitted procedure."""

from collections.abc import Iterator

from phytomass.models.learners.specs import LEARNERS
from phytomass.models.pipeline import ModelPipeline
from phytomass.models.pipeline_steps import PipelineSteps
from phytomass.models.settings import SelectionSettings
from phytomass.report.wording import counted, distance, importance_name, joined, percent

WEIGHTINGS = {
    "stacking": "non-negative least squares on out-of-fold predictions",
    "entropy": "the entropy of out-of-fold relative errors (favouring even ones)",
    "entropy-printed": "the entropy of out-of-fold relative errors (favouring uneven ones)",
}
SEARCHES = {
    "grid": "grid search",
    "random": "random search ({trials} trials)",
    "bayesian": "Bayesian search (a Gaussian process with expected improvement, {trials} trials)",
}


def model_sentences(procedure: ModelPipeline) -> Iterator[str]:
    chain = procedure.pooled_
    if chain.diagnostics["selection"].method != "none":
        yield f"{_selection(chain.selection)}; {counted(len(chain.kept), 'feature')} remained."
    yield _learner(chain)
    if "tuning" in chain.diagnostics:
        yield _tuning(chain)
    if "kriging" in chain.diagnostics:
        yield _kriging(chain)
    if any(fit.regressor.uses_location for fit, _ in chain.members):
        yield "The model also drew on each location's distance to the plots."
    if procedure.strata_:
        yield (
            f"Each stratum with at least {chain.model.smallest_stratum} plots had the same steps "
            "to itself; any others used the model of all plots."
        )
    yield (
        "Gaps in the predictors were filled with training medians, and estimates were floored at "
        "zero. Every step that sees the target was repeated within each validation fold."
    )


def _selection(selection: SelectionSettings) -> str:
    measures, learner = (
        list(map(importance_name, selection.importance)),
        LEARNERS[selection.learner].label,
    )
    ranked = f"{' and by '.join(measures)} importance in {learner}"
    scored = f"the least error on {selection.folds} inner folds"
    return {
        "vsurf": "Features were selected by VSURF's thresholding, interpretation and prediction "
        "steps (Genuer et al. 2010)",
        "elimination": f"Features were eliminated recursively by {ranked}, keeping the subset "
        f"with {scored}",
        "top-k": f"Features were ranked by {ranked}, and the top number (at most "
        f"{selection.most}) with {scored} was kept",
        "pearson": f"Up to {selection.most} features were kept by {measures[0]} importance in "
        f"{learner}, among those correlated with the target (Pearson, p ≤ "
        f"{selection.significance:g}) if any was",
    }[selection.method]


def _learner(chain: PipelineSteps) -> str:
    if chain.model.learner == "blend":
        weights = {LEARNERS[fit.name].label: weight for fit, weight in chain.members}
        return _blend(weights, WEIGHTINGS[chain.model.blend])
    if chain.model.learner == "auto":
        return _blend(chain.members[0][0].estimator.weights_, "errors on inner folds")
    return f"The model was {LEARNERS[chain.model.learner].cited_label}."


def _blend(weights: dict[str, float], rule: str) -> str:
    members = joined(f"{name} ({percent(weight)})" for name, weight in weights.items() if weight)
    return f"The model was a blend, weighted by {rule}: {members}."


def _tuning(chain: PipelineSteps) -> str:
    tuning = chain.tuning
    search = SEARCHES[tuning.method].format(trials=tuning.trials)
    return f"Settings were chosen by {search}, minimising RMSE on {tuning.folds} inner folds."


def _kriging(chain: PipelineSteps) -> str:
    summary, method = chain.diagnostics["kriging"], f"{chain.model.kriging} kriging"
    if not summary.kept:
        return f"We tried {method} of held-out residuals, but it did not help on inner folds."
    variogram = summary.variogram
    return (
        f"Held-out residuals were interpolated by {method} and added ({variogram.shape} "
        f"variogram, nugget {percent(variogram.nugget / variogram.sill)} of the sill, practical "
        f"range {distance(variogram.practical_range)})."
    )
