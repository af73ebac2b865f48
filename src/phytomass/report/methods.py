"""The methods paragraph, which describes the steps that actually ran."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version

from pyproj import CRS

from phytomass.core.status import TEST_ONLY
from phytomass.estimation.totals import EBLUP, MODEL_ASSISTED, MODEL_BASED
from phytomass.field.allometry import BUILT_IN
from phytomass.field.settings import PlotSettings, TreeSettings
from phytomass.imagery.compositing import CompositeSource
from phytomass.imagery.sensors.registry import SENSORS
from phytomass.imagery.source import Source
from phytomass.mapping.saved_model import support_phrase
from phytomass.report.findings import Findings, MapFindings
from phytomass.report.model_methods import model_sentences
from phytomass.report.tables.field import date_span, scene_dates
from phytomass.report.wording import counted, distance, joined, labelled, scheme_name

DOIS = {
    "Chave et al. 2014": "10.1111/gcb.12629",
    "Genuer et al. 2010": "10.1016/j.patrec.2010.03.014",
    "Haralick et al. 1973": "10.1109/TSMC.1973.4309314",
    "Li et al. 2016": "10.17521/cjpe.2015.0193",
    "Linnenbrink et al. 2024": "10.5194/gmd-17-5897-2024",
    "Meyer and Pebesma 2021": "10.1111/2041-210X.13650",
    "Ståhl et al. 2016": "10.1186/s40663-016-0064-9",
    "Teillet et al. 1982": "10.1080/07038992.1982.10855028",
    "Zanne et al. 2009": "10.5061/dryad.234",
    "Zeng 2018": "10.4172/2168-9776.1000217",
}
EQUATIONS = {"zeng": "Zeng 2018", "chave": "Chave et al. 2014", "basal-area": "basal area"}
COMPOSITES = {
    "median": "combined as a median composite",
    "max-ndvi": "combined as a maximum-NDVI composite",
    "nearest-date": "using the clear scene nearest to each date",
    "month": "using the month of each date",
}
FAMILIES = {
    "band": "bands",
    "index": "indices",
    "texture": "grey-level co-occurrence matrix (GLCM) textures",
    "component": "principal components of GLCM textures",
    "context": "Gaussian-weighted neighbourhood means",
    "column": "columns of the plot table",
}
SCHEME_DESCRIPTIONS = {
    "knndm": "{folds}-fold cross-validation with nearest-neighbour distance matching (kNNDM; "
    "Linnenbrink et al. 2024)",
    "random": "random {folds}-fold cross-validation",
    "spatial": "cross-validation over {folds} k-means clusters of the plots' positions",
    "given": "cross-validation over {folds} folds supplied with the plots",
    "leave-one-out": "leave-one-out cross-validation",
    "holdout": "a stratified holdout set of {tested:,} plots",
}


def methods(findings: Findings) -> str:
    sentences = [
        *_field_data(findings),
        *_predictors(findings),
        *model_sentences(findings.assessment.final_model),
        *_validation(findings),
        *(_mapping(findings, findings.map) if findings.map else ()),
        f"The analysis was run in phytomass {version('phytomass')} with random seed "
        f"{findings.seed}, starting from the recipe '{findings.recipe}'. The source of this recipe "
        f"is: {findings.recipe_citation}.",
    ]
    return " ".join(sentences)


def references(paragraph: str) -> dict[str, str]:
    """Return the DOI of each work that the paragraph cites."""
    return {work: doi for work, doi in DOIS.items() if work in paragraph}


def _field_data(findings: Findings) -> Iterator[str]:
    used, plots = findings.used, findings.plot_settings
    sample = counted(used["id"].nunique(), "simulated plot" if findings.simulated else "field plot")
    if used["id"].duplicated().any():
        sample = f"{len(used):,} visits to {sample}"
    if "date" in used and used["date"].notna().any():
        sample += f", surveyed {date_span(used['date'].min(), used['date'].max())}"
    yield f"We modelled {labelled(findings.target.name, findings.unit)} from {sample}."
    if tests := (used["status"] == TEST_ONLY).sum():
        yield f"Of these, {tests:,} lacked a source, and were used only to test the final model."
    if unused := len(findings.plots) - len(used):
        yield f"We could not use {counted(unused, 'other plot')}."
    if plots:
        yield from _plot_values(plots)
    if findings.tree_settings:
        yield from _allometry(findings, findings.tree_settings)


def _plot_values(plots: PlotSettings) -> Iterator[str]:
    if plots.design:
        yield f"The plots were declared to be a {plots.design} sample."
    if plots.quadrats:
        yield "The quadrats of each plot were averaged."
    if plots.expansion:
        own = "our own coefficients where given, and otherwise " * bool(
            plots.expansion.coefficients
        )
        yield (
            f"Stand volume was converted to biomass by a linear equation, with {own}the "
            "coefficients tabulated for the forest type (Li et al. 2016)."
        )
    if plots.outliers:
        yield (
            f"Each model was fitted without the plots that were more than {plots.outliers:g} "
            "standard deviations from the mean of its training plots. This screen was repeated in "
            "each fold, and the screened plots still counted in the accuracy and the totals."
        )


def _tree_design(trees: TreeSettings) -> str:
    if trees.basal_area_factor:
        return "each expanded by the basal area factor of the angle count"
    if trees.per_hectare or trees.per_acre:
        return "each multiplied by its expansion factor"
    if trees.subplots:
        return "each divided by the area of the subplot for its diameter"
    return "divided by the area sampled"


def _allometry(findings: Findings, trees: TreeSettings) -> Iterator[str]:
    given = trees.equation
    equations = (
        "; ".join(f"{species}: {_equation(text)}" for species, text in given.items())
        if isinstance(given, dict)
        else _equation(given)
    )
    minimum = (
        f" with a diameter of at least {trees.min_diameter:g} cm" if trees.min_diameter else ""
    )
    yield f"Each plot's value is the sum over its trees{minimum}, {_tree_design(trees)}."
    if trees.amount:
        yield f"The value of a tree was taken from the column {trees.amount} ({trees.amount_unit})."
    else:
        yield (
            f"The value of a tree was computed as {equations}, where D is diameter (cm), H is "
            "height (m) and WD is wood density (g/cm³)."
        )
    if "height_curves" in findings.field_tables:
        yield "Missing heights were estimated with Näslund curves fitted to measured trees."
    elif isinstance(trees.heights, str) and "height_fitted" in findings.field_tables["trees"]:
        yield f"Missing heights came from the {trees.heights} curve of Feldpausch et al. (2012)."
    yield (
        "Errors of diameter, height, wood density and the equation were propagated to the plots by "
        "Monte Carlo simulation (Réjou-Méchain et al. 2017). Errors that trees share were drawn "
        "once for all plots."
    )
    densities = findings.field_tables.get("wood_density")
    if densities is None:
        return
    if densities["level"].isin(["species", "genus", "family"]).any():
        own = (
            "our own table, then "
            if trees.density_table or isinstance(trees.wood_density, dict)
            else ""
        )
        yield (
            f"Wood densities were matched by species, genus or family to {own}the means of the "
            "Global Wood Density Database (Zanne et al. 2009)."
        )
    if count := densities["trees"][densities["level"] == "stand"].sum():
        yield f"The mean density of the plot was used for {counted(count, 'tree')} with no match."
    if (unmatched := densities[densities["level"] == "default"])["trees"].any():
        yield (
            f"A default density of {unmatched['wood_density'].iloc[0]:.3g} g/cm³ was used "
            "for "
            f"{counted(unmatched['trees'].sum(), 'tree')}."
        )


def _equation(text: str) -> str:
    name = text.strip().casefold()
    return f"{BUILT_IN[name][0]} ({EQUATIONS[name]})" if name in BUILT_IN else text


def _predictors(findings: Findings) -> Iterator[str]:
    if grid := findings.grid:
        sources = joined(_source(findings, source) for source in findings.sources.values())
        pixel = " by ".join(dict.fromkeys(map(distance, grid.ground_pixel())))
        yield f"Imagery came from {sources}, on a grid of {pixel} pixels ({CRS(grid.crs).name})."
        plots = findings.plot_settings
        if plots and (plots.radius or plots.size):
            yield "Features were averaged over the area of each plot."
    offered = set(findings.assessment.final_model.columns_)
    families = Counter(feature.family for feature in findings.features if feature.name in offered)
    kinds = joined(f"{FAMILIES[family]} ({count:,})" for family, count in families.items())
    cited = " Textures follow Haralick et al. 1973." * bool({"texture", "component"} & {*families})
    yield f"We gave the model {counted(len(offered), 'feature')}: {kinds}.{cited}"


def _source(findings: Findings, source: Source) -> str:
    details = [f"'{source.name}'"]
    if source.dates:
        details.append(scene_dates(findings, source))
    if isinstance(source, CompositeSource):
        if len(source.overpasses) > 1:
            details.append(f"{len(source.overpasses)} scenes, {_composites(source.methods)}")
        if any(correction.constants for correction in source.corrections):
            details.append("with the topographic C-correction of Teillet et al. 1982")
    return f"{SENSORS[findings.source_settings[source.name].sensor].label} ({', '.join(details)})"


def _composites(methods: tuple[str, ...]) -> str:
    if len(methods) == 1 and methods[0] in COMPOSITES:
        return COMPOSITES[methods[0]]
    names = (method.replace("max-ndvi", "maximum NDVI") for method in methods)
    worded = (f"percentile {name[1:]}" if name.startswith("p") else name for name in names)
    return f"combined pixel by pixel as {joined(worded)}"


def _validation(findings: Findings) -> Iterator[str]:
    assessment = findings.assessment
    (name, folds), *others = assessment.folds.items()
    scheme = SCHEME_DESCRIPTIONS[name].format(folds=folds.max() + 1, tested=(folds >= 0).sum())
    yield f"Accuracy was measured by {scheme}, with all held-out predictions pooled."
    if assessment.is_weighted:
        yield "The metrics and the prediction intervals used the plots' sampling weights."
    if findings.has_measured_plots and not findings.used.filter(["measured"]).all(axis=None):
        yield (
            "Plots that were not measured in the field were used only for training, and never at "
            "the place of a held-out plot."
        )
    if "weight" in assessment.predictions or ((folds < 0).any() and name != "holdout"):
        yield (
            "In each fit, if the residuals depended on the sampling weights, the level of the "
            "model was corrected by its weighted bias in an inner cross-validation."
        )
    if assessment.n_groups < len(folds):
        yield f"The plots formed {assessment.n_groups:,} groups, and no group was split."
    if others:
        yield f"Accuracy was also measured by {joined(scheme_name(other) for other, _ in others)}."
    yield (
        f"Conformal {findings.level} prediction intervals were calibrated on held-out residuals. "
        "They widen with the size of the estimate and with the dissimilarity index (DI). The "
        f"errors and the intervals refer to the mean over {support_phrase(assessment.plot_area)}."
    )


def _mapping(findings: Findings, mapped: MapFindings) -> Iterator[str]:
    yield "Pixels outside the area of applicability (Meyer and Pebesma 2021) were flagged."
    totals, day = mapped.totals, f" on {mapped.date}" if mapped.date else ""
    yield f"The estimates are for {mapped.population}{day}, and use true ground areas."
    estimators = {
        MODEL_ASSISTED: "The model-assisted difference estimator adds the mean held-out residual "
        "to the mean of the map. Its variance follows from the sampling design (Ståhl et al. "
        "2016), plus a jackknife estimate of the dependence among the residuals.",
        EBLUP: "Zones with few plots have the empirical best linear unbiased predictor (EBLUP) of "
        "a nested error regression on the map's held-out predictions (Battese, Harter and Fuller "
        "1988; Prasad and Rao 1990). Its intervals hold on average over the zones.",
        MODEL_BASED: "The model-based estimator is the mean of the map, corrected for any bias "
        "that cross-validation showed. Its variance comes from refitting the model without each "
        "fold, and from the spatial correlation of the residuals (Ståhl et al. 2016).",
    }
    yield from (text for name, text in estimators.items() if (totals["estimator"] == name).any())
    yield "Confidence intervals use Student's t, widened for skewness by Hall's transformation."
    if findings.target.unit.is_mass and totals["carbon"].notna().any():
        usual = " (IPCC 2006)" if findings.carbon_fraction == 0.47 else ""
        yield f"Carbon was taken as {findings.carbon_fraction:g} times the dry mass{usual}."
    if "roots" in totals:
        ratio = totals["root_to_shoot"].iloc[0]
        yield f"Roots were added with a root-to-shoot ratio of {ratio:.3g} over the whole area."
    if totals["se_field"].notna().any():
        yield "The errors that the plots' values share were added to the variance of each total."
    else:
        yield "The intervals assume that the plots' values have no error in common."
