"""Write the field data of a study for the published layouts of large inventories."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from phytomass.io.input_table import InputTable
from phytomass.io.text import as_code
from phytomass.workflow.scaffold.headers import Header, database_headers, headers_beside
from phytomass.workflow.scaffold.table_lines import plot_file_to_fill_in
from phytomass.workflow.scaffold.toml_lines import Line, Section, unknown
from phytomass.workflow.scaffold.trees import DIAMETER_UNITS, EQUATION

_FIA_PLOT = ["STATECD", "UNITCD", "COUNTYCD", "PLOT"]


Finder = Callable[..., Header | None]


def inventory_sections(path: Path, table: InputTable | None, has_rasters: bool) -> list[Section]:
    """Return the sections for a known layout, or none. `table` is None for a database."""
    own = database_headers(path) if table is None else [Header(path, None, table.columns)]

    def find(*columns: str) -> Header | None:
        """Find a table with these columns in the file, or in the best-named file beside it."""
        return next((each for each in chain(own, headers_beside(path)) if each.has(*columns)), None)

    def given(*columns: str) -> bool:
        return any(each.has(*columns) for each in own)

    fia_trees, neon_trees = ("PLT_CN", "STATUSCD", "TPA_UNADJ"), ("plantStatus", "stemDiameter")
    for trees, plots, write in (
        (fia_trees, ("CN", "PLOT_STATUS_CD", "DESIGNCD"), _fia),
        ((*neon_trees, "eventID"), ("totalSampledAreaTrees",), _neon),
        (("PlotViewID", "Census No", "D4", "F2"), ("PlotViewID", "PlotArea"), _forestplots),
    ):
        if (given(*trees) or given(*plots)) and (found := find(*trees)):
            return list(write(found, find))
    for each in own:
        positions = [plot_file_to_fill_in()] if has_rasters else []
        if each.has("stemID", "dbh", "status") and each.name("quadrat", "QuadratName"):
            return [*positions, _forestgeo(each)]
        if each.has("Estadillo", "Dn1", "Dn2"):
            return [*positions, _spanish_ifn(each)]
    return []


def _place(header: Header | None, description: str) -> list[Line]:
    return header.place if header else [unknown("path", description)]


def _fia(trees: Header, find: Finder) -> Iterator[Section]:
    """Follow the FIADB user guide. CN names one visit, and four codes together name the plot."""
    plots = find("CN", "PLOT_STATUS_CD", "LAT", "LON")
    conditions = find("PLT_CN", "COND_STATUS_CD", "CONDPROP_UNADJ")
    by_codes = all(each is None or each.has(*_FIA_PLOT) for each in (plots, trees, conditions))

    def keys(key: str, visit: str) -> list[Line]:
        return [Line(key, _FIA_PLOT), Line("visit", visit)] if by_codes else [Line(key, visit)]

    yield Section(
        ("plots",),
        [
            *_place(plots, "FIA's PLOT table, which also lists the plots with no trees"),
            *keys("id", "CN"),
            *([Line("date", "MEASYEAR")] if plots is None or plots.has("MEASYEAR") else []),
            Line("x", "LON", "FIA moves its public positions by up to 1.6 km"),
            Line("y", "LAT"),
            Line("crs", "EPSG:4269"),
            Line("PLOT_STATUS_CD", [1, 2], "sampled, with or without forest", within="keep"),
        ],
    )
    amount = [
        trees.line("amount", "DRYBIO_AG"),
        Line("amount_unit", "lb", 'for CARBON_AG use "lb C", and for VOLCFNET "ft3"'),
    ]
    yield Section(
        ("trees",),
        [
            *trees.place,
            *keys("plot", "PLT_CN"),
            *([Line("id", ["SUBP", "TREE"])] if trees.has("SUBP", "TREE") else []),
            *([Line("diameter", "DIA"), Line("diameter_unit", "in")] if trees.has("DIA") else []),
            Line("per_acre", "TPA_UNADJ"),
            *amount,
            Line("STATUSCD", [1], within="live"),
        ],
    )
    yield Section(
        ("trees", "conditions"),
        [
            *_place(
                conditions, "FIA's COND table, to correct plots that were sampled only in part"
            ),
            *keys("plot", "PLT_CN"),
            Line("share", "CONDPROP_UNADJ"),
            Line("COND_STATUS_CD", [1, 2, 3, 4], "5 is not sampled", within="sampled"),
        ],
    )


def _neon(trees: Header, find: Finder) -> Iterator[Section]:
    """Follow NEON's vegetation structure (DP1.10098.001). Only trees use the whole sampled area."""
    plots = find("plotID", "eventID", "totalSampledAreaTrees")
    keep = []
    if plots is None or plots.has("samplingImpractical"):
        keep.append(Line("samplingImpractical", ["OK", ""], within="keep"))
    if plots is None or plots.has("dataCollected"):
        found = plots.read().classes("dataCollected").categories if plots else []
        comment = "the events in which every tree was measured"
        if {as_code(value) for value in found} <= {"allgrowthforms", "dendrometeronly"}:
            keep.append(Line("dataCollected", ["allGrowthForms"], comment, within="keep"))
        else:
            keep.append(unknown("dataCollected", f"a list of {comment}", found, within="keep"))
    yield Section(
        ("plots",),
        [
            *_place(plots, "NEON's table vst_perplotperyear"),
            Line("id", "plotID"),
            Line("visit", "eventID"),
            Line("date", "date"),
            Line("x", "decimalLongitude"),
            Line("y", "decimalLatitude"),
            Line("crs", "EPSG:4326"),
            Line("area", "totalSampledAreaTrees"),
            *keep,
        ],
    )
    stem = [name for name in ("individualID", "tempStemID") if trees.has(name)]
    comment = "smaller stems are sampled on nested subplots"
    yield Section(
        ("trees",),
        [
            *trees.place,
            Line("plot", "plotID"),
            Line("visit", "eventID"),
            *([Line("id", stem)] if len(stem) == 2 else []),
            Line("diameter", "stemDiameter"),
            Line("diameter_unit", "cm"),
            Line("min_diameter", 10, comment),
            *([Line("height", "height")] if trees.has("height") else []),
            Line(
                "species",
                "scientificName",
                "join it from vst_mappingandtagging",
                optional=not trees.has("scientificName"),
            ),
            EQUATION,
            Line("plantStatus", ["Live*"], within="live"),
            Line("growthForm", ["single bole tree", "multi-bole tree"], within="live"),
        ],
    )


def _forestplots(trees: Header, find: Finder) -> Iterator[Section]:
    """Follow the downloads of ForestPlots.net as BiomasaFP reads them. F2 is 1 for a live tree."""
    plots = find("PlotViewID", "PlotArea", "LatitudeDecimal", "LongitudeDecimal")
    listed = plots or Header(
        trees.path, None, ["PlotViewID", "PlotArea", "LatitudeDecimal", "LongitudeDecimal"]
    )
    yield Section(
        ("plots",),
        [
            *_place(plots, "the plot view metadata from ForestPlots.net"),
            listed.line("id", "PlotViewID"),
            listed.line("x", "LongitudeDecimal"),
            listed.line("y", "LatitudeDecimal"),
            Line("crs", "EPSG:4326"),
            listed.line("area", "PlotArea"),
            Line("area_unit", "ha"),
        ],
    )
    optional = {"species": "Species", "height": "Height", "wood_density": "WD"}
    yield Section(
        ("trees",),
        [
            *trees.place,
            trees.line("plot", "PlotViewID"),
            trees.line("visit", "Census No"),
            trees.line("date", "Census Date", "Census Mean Date"),
            trees.line("id", "TreeID"),
            trees.line("diameter", "D4"),
            Line("diameter_unit", "mm"),
            *(trees.line(key, name) for key, name in optional.items() if trees.has(name)),
            EQUATION,
            Line(trees.name("F2") or "F2", [1], within="live"),
        ],
    )


def _forestgeo(trees: Header) -> Section:
    """Follow ForestGEO's stem tables and its ViewFullTable. Each quadrat becomes a plot."""
    has_visits = trees.name("PlotCensusNumber", "CensusID")
    names = [
        name for name in (trees.name("PlotName"), trees.name("quadrat", "QuadratName")) if name
    ]
    species = [trees.line("genus", "Genus"), trees.line("species", "SpeciesName")]
    area = "the area of a quadrat in m2, which is 400 at most sites"
    if trees.has("nostems"):
        area += ". This table has only the main stem of each tree, so use the stem table if you can"
    return Section(
        ("trees",),
        [
            *trees.place,
            Line("plot", names),
            *([trees.line("visit", "PlotCensusNumber", "CensusID")] if has_visits else []),
            *([trees.line("date", "ExactDate")] if trees.has("ExactDate") else []),
            trees.line("id", "stemID"),
            trees.line("diameter", "dbh"),
            unknown("diameter_unit", f"{DIAMETER_UNITS}. It differs between ForestGEO sites"),
            *(species if trees.has("Genus", "SpeciesName") else []),
            unknown("area", area),
            EQUATION,
            Line(trees.name("status") or "status", ["A", "alive"], within="live"),
        ],
    )


def _spanish_ifn(trees: Header) -> Section:
    """Follow the table PCMayores of Spain's third and fourth national inventories."""
    codes = [name for name in ("Provincia", "Estadillo", "Cla", "Subclase") if trees.has(name)]
    radii = {7.5: 5, 12.5: 10, 22.5: 15, 42.5: 25}
    hint = "a list of the codes for {}. Delete this line if there are none"
    left_out = {"Calidad": "dead trees", trees.name("OrdenIf4", "OrdenIf3"): "trees that are gone"}
    return Section(
        ("trees",),
        [
            *trees.place,
            Line("plot", codes),
            *([Line("id", "nArbol")] if trees.has("nArbol") else []),
            Line("diameter", ["Dn1", "Dn2"]),
            Line("diameter_unit", "mm"),
            Line("subplots", [{"min_diameter": d, "radius": r} for d, r in radii.items()]),
            *(
                trees.line(key, name)
                for key, name in (("species", "Especie"), ("height", "Ht"))
                if trees.has(name)
            ),
            EQUATION,
            *(
                unknown(name, hint.format(what), within="exclude")
                for name, what in left_out.items()
                if name and trees.has(name)
            ),
        ],
    )
