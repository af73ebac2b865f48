"""The methods paragraph, written from what ran."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version

from pyproj import CRS

from phytomass.core.columns import GROUP
from phytomass.estimation.totals import MODEL_ASSISTED, MODEL_BASED
from phytomass.field.allometry import BUILT_IN
from phytomass.field.settings import PlotSettings, TreeSettings
from phytomass.imagery.compositing import Imagery
from phytomass.imagery.source import Source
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
SENSORS = {
    "sentinel-2": "Sentinel-2",
    "landsat": "Landsat",
    "palsar": "PALSAR",
    "sentinel-1": "Sentinel-1",
    "dem": "an elevation model",
    "terraclimate": "TerraClimate",
    "classes": "a map of classes",
    None: "a raster",
}
COMPOSITES = {
    "median": "combined by their median",
    "max-ndvi": "combined by greatest NDVI",
    "nearest-date": "taking the clear one nearest each date",
    "month": "taking each date's month",
}
FAMILIES = {
    "band": "bands",
    "index": "indices",
    "texture": "grey-level co-occurrence textures",
    "component": "principal components of co-occurrence textures",
    "context": "Gaussian-weighted means of the surroundings",
    "column": "columns of the plot table",
}
STRATEGIES = {
    "knndm": "{folds}-fold nearest-neighbour distance matching (kNNDM; Linnenbrink et al. 2024)",
    "random": "random {folds}-fold cross-validation",
    "spatial": "cross-validation over {folds} k-means clusters of the plots' positions",
    "given": "cross-validation over {folds} folds supplied with the plots",
    "leave-one-out": "leave-one-out cross-validation",
    "holdout": "a stratified holdout of {tested:,} plots",
}


def methods(findings: Findings) -> str:
    sentences = [
        *_field_data(findings),
        *_predictors(findings),
        *model_sentences(findings.assessment.final_model),
        *_validation(findings),
        *(_mapping(findings, findings.map) if findings.map else ()),
        f"The analysis ran in phytomass {version('phytomass')} with seed {findings.seed}, starting "
        f"from the recipe '{findings.recipe}', after: {findings.recipe_citation}.",
    ]
    return " ".join(sentences)


def references(paragraph: str) -> dict[str, str]:
    """The DOI of each work that the paragraph cites."""
    return {work: doi for work, doi in DOIS.items() if work in paragraph}


def _field_data(findings: Findings) -> Iterator[str]:
    used, plots = findings.used, findings.plot_settings
    sample = counted(used["id"].nunique(), "simulated plot" if findings.simulated else "field plot")
    if used["id"].duplicated().any():
        sample = f"{len(used):,} visits to {sample}"
    if "date" in used and used["date"].notna().any():
        sample += f", surveyed {date_span(used['date'].min(), used['date'].max())}"
    lost = len(findings.plots) - len(used)
    losses = f"; {lost:,} more could not be used" if lost else ""
    yield f"We modelled {labelled(findings.target.name, findings.unit)} from {sample}{losses}."
    if plots:
        yield from _plot_values(plots)
    if findings.tree_settings:
        yield from _allometry(findings, findings.tree_settings)


def _plot_values(plots: PlotSettings) -> Iterator[str]:
    if plots.design:
        yield f"The plots were declared a {plots.design} sample."
    if plots.quadrats:
        yield "Quadrats were averaged to their plots."
    if plots.expansion:
        origin = "our own, or else those" if plots.expansion.coefficients else "those"
        yield (
            "Stand volume was converted to biomass by linear expansion, with coefficients that "
            f"were {origin} tabulated for the forest type (Li et al. 2016)."
        )
    if plots.outliers:
        yield f"Plots over {plots.outliers:g} standard deviations from the mean were screened out."


def _allometry(findings: Findings, trees: TreeSettings) -> Iterator[str]:
    given = trees.equation
    equations = (
        "; ".join(f"{species}: {_equation(text)}" for species, text in given.items())
        if isinstance(given, dict)
        else _equation(given)
    )
    least = f" of at least {trees.min_diameter:g} cm" if trees.min_diameter else ""
    yield (
        f"Plot values were summed over trees{least}, each computed as {equations}, where D is "
        "diameter (cm), H height (m) and WD wood density (g/cm³)."
    )
    if "height_curves" in findings.field_tables:
        yield "Missing heights were filled from Näslund curves fitted to the measured trees."
    densities = findings.field_tables.get("wood_density")
    if densities is None:
        return
    if densities["level"].isin(["species", "genus"]).any():
        own = (
            "our own table, then "
            if trees.density_table or isinstance(trees.wood_density, dict)
            else ""
        )
        yield (
            f"Wood densities were matched by species or genus to {own}an extract of the Global "
            "Wood Density Database (Zanne et al. 2009)."
        )
    if (unmatched := densities[densities["level"] == "default"])["trees"].any():
        yield (
            f"A default density of {unmatched['wood_density'].iloc[0]:.3g} g/cm³ served for "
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
            yield "Features were averaged over each plot's footprint."
    offered = set(findings.assessment.final_model.columns_)
    families = Counter(feature.family for feature in findings.features if feature.name in offered)
    kinds = joined(f"{FAMILIES[family]} ({count:,})" for family, count in families.items())
    cited = " Textures follow Haralick et al. 1973." * bool({"texture", "component"} & {*families})
    yield f"The model was offered {counted(len(offered), 'feature')}: {kinds}.{cited}"


def _source(findings: Findings, source: Source) -> str:
    details = [f"'{source.name}'"]
    if source.dates:
        details.append(scene_dates(findings, source))
    if isinstance(source, Imagery):
        if len(source.overpasses) > 1:
            details.append(f"{len(source.overpasses)} scenes, {COMPOSITES[source.method]}")
        if any(correction.constants for correction in source.corrections):
            details.append("C-corrected for terrain shading after Teillet et al. 1982")
    return f"{SENSORS[findings.source_settings[source.name].sensor]} ({', '.join(details)})"


def _validation(findings: Findings) -> Iterator[str]:
    assessment = findings.assessment
    (name, folds), *others = assessment.folds.items()
    strategy = STRATEGIES[name].format(folds=folds.max() + 1, tested=(folds >= 0).sum())
    groups = assessment.X[GROUP].nunique()
    whole = f", keeping each of {groups:,} groups of plots whole" if groups < len(folds) else ""
    yield f"Accuracy was measured by {strategy}{whole}, and pooled over the held-out predictions."
    if others:
        yield f"It is also reported by {joined(scheme_name(other) for other, _ in others)}."
    yield (
        f"Conformal {findings.level} prediction intervals were calibrated on held-out residuals, "
        "and widen with the estimate and with the features' dissimilarity from the plots."
    )


def _mapping(findings: Findings, mapped: MapFindings) -> Iterator[str]:
    yield "Pixels outside the area of applicability (Meyer and Pebesma 2021) were flagged."
    totals, day = mapped.totals, f" on {mapped.date}" if mapped.date else ""
    yield f"Estimates are for {mapped.population}{day}, on true ground areas."
    estimators = {
        MODEL_ASSISTED: "Model-assisted estimates add the mean held-out residual to the map's "
        "mean, and take their variance from the sampling design (Ståhl et al. 2016), widened by a "
        "jackknife estimate of the residuals' dependence.",
        MODEL_BASED: "Model-based estimates are the map's mean, with a variance from refitting the "
        "model without each fold and from spatially correlated residuals (Ståhl et al. 2016).",
    }
    yield from (text for name, text in estimators.items() if (totals["estimator"] == name).any())
    if findings.target.unit.is_mass and totals["carbon"].notna().any():
        usual = " (IPCC 2006)" if findings.carbon_fraction == 0.47 else ""
        yield f"Carbon was taken as {findings.carbon_fraction:g} of dry mass{usual}."
    yield "The intervals leave out errors of field measurement and of allometric equations."
