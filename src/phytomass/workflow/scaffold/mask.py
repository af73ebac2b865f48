"""Write the [map] table of a new study, with a mask from the classes that hold the plots."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from geopandas import GeoSeries

from phytomass.core.errors import InputError, listing
from phytomass.features.sampling import sample_plots
from phytomass.features.settings import FeatureSettings
from phytomass.features.stack import FeatureStack
from phytomass.field.plots import load_plots
from phytomass.field.settings import PlotSettings
from phytomass.imagery.class_maps import WORLDCOVER_CODES, sample_patches, sampled_classes
from phytomass.imagery.compositing import CompositeSource
from phytomass.imagery.date_gaps import DAYS_IN_YEAR
from phytomass.imagery.files import find_rasters
from phytomass.imagery.recognise import is_named_land_cover
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.sources import open_sources
from phytomass.workflow.scaffold.toml_lines import Line, Section, unknown
from phytomass.workflow.study import UNKNOWN

_AREA = Line("area", "boundary.gpkg", "limits the map and the totals to these polygons", True)
_POSITION_KEYS = ("path", "layer", "sheet", "x", "y", "crs", "utm_zone")
_CHANCE = 0.01  # of having so few plots in the other classes, had they been sampled too
_NEARLY_ALL = 0.99  # of the ground
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


class _Proposal(NamedTuple):
    line: Line
    is_land_cover: bool = False
    year: int = 0
    kept: float = 1  # the share of the ground


def map_section(sections: Sequence[Section]) -> Section:
    """Return [map]. The mask is from the latest map of land cover.

    Without one, it is from the class map in which the plots fill the least ground.
    """
    sources = {
        s.keys[1]: _keys(s) for s in sections if s.keys[0] == "sources" and not s.off_because
    }
    maps = {name: keys for name, keys in sources.items() if keys.get("sensor") == "classes"}
    lines = [*islice(_date_lines(sources), 1), _AREA]
    if not maps or len(sources) == 1:
        return Section(("map",), lines)
    positions = _positions(sections)
    proposals = [_proposal(name, keys, positions) for name, keys in maps.items()]
    best = max(proposals, key=lambda each: (each.is_land_cover, each.year, -each.kept))
    return Section(("map",), [best.line, *lines])


def _date_lines(sources: dict[str, dict[str, Any]]) -> Iterator[Line]:
    """Ask for the day to map if plain rasters are of several years, as yearly embeddings are."""
    for name, keys in sources.items():
        with suppress(InputError):  # the run reports this
            if "sensor" in keys or len(find_rasters(keys["path"])) == 1:
                continue
            days = _open(name, keys).dates
            if days and (days[-1] - days[0]).days >= DAYS_IN_YEAR:
                hint = (
                    f"the day to map, such as {days[-1]}. '{name}' is of {days[0].year} to "
                    f"{days[-1].year}. Delete this line to use the median of all its years"
                )
                yield unknown("date", hint)


def _open(name: str, keys: dict[str, Any]) -> CompositeSource:
    source = open_sources({name: SourceSettings.parse(keys)})[name]
    assert isinstance(source, CompositeSource)
    return source


def _keys(section: Section) -> dict[str, Any]:
    return {line.key: line.value for line in section.lines if not (line.optional or line.within)}


def _positions(sections: Sequence[Section]) -> GeoSeries | None:
    """Return the plots' positions, or None if the user has yet to say where they are."""
    keys = next((_keys(section) for section in sections if section.keys == ("plots",)), {})
    keys = {key: keys[key] for key in _POSITION_KEYS if key in keys}
    if UNKNOWN in keys.values():
        return None
    try:
        places = load_plots(PlotSettings.parse(keys), None, need_target=False).footprints
    except InputError:  # the run reports this, when the study is complete
        return None
    return None if places is None else places.dropna()


def _proposal(name: str, keys: dict[str, Any], positions: GeoSeries | None) -> _Proposal:
    """Return the mask that one class map would give."""
    shares, counts = pd.Series(dtype=float), pd.Series(dtype=int)
    is_land_cover, year = False, 0
    with suppress(InputError):  # the run reports this too
        source, file = _open(name, keys), find_rasters(keys["path"])[0]
        pixels = np.concatenate([[], *(p.ravel() for p in sample_patches(source.scenes[0]))])
        shares = pd.Series(pixels).dropna().astype(int).value_counts(normalize=True)
        is_named = is_named_land_cover(file, source.scenes[0].files[0].raster)
        is_land_cover = is_named or set(shares.index) - {0} <= WORLDCOVER_CODES
        year = max(map(int, _YEAR.findall(file.stem)), default=0) if is_land_cover else 0
        if positions is not None:
            stack = FeatureStack.plan({name: source}, source.grid, FeatureSettings())
            codes = sample_plots(stack, positions).values.iloc[:, 0]
            counts = codes.dropna().astype(int).value_counts()
    if counts.empty:
        codes_held = listing(sorted(shares.index), most=20) or "not known"
        return _Proposal(_question(name, f"The classes are {codes_held}"), is_land_cover, year)
    keep, doubtful = sampled_classes(counts.to_dict(), shares.to_dict())
    kept = float(shares[shares.index.isin(keep + doubtful)].sum())
    held = listing((f"{count} in class {code}" for code, count in counts.items()), most=12)
    chance = kept ** int(counts[keep + doubtful].sum())
    if not is_land_cover:  # among many classes, such as stand numbers, some always lack plots
        classes = len({*shares.index, *counts.index})
        chance *= min(comb(classes, len(keep + doubtful)), 10**300)
    is_one_cover = is_land_cover and len(keep) == 1 and kept < _NEARLY_ALL
    is_chance = chance > _CHANCE and not is_one_cover
    if doubtful and (is_land_cover or not is_chance):
        sparse = f"Plots: {held}. That is few for the area of class {listing(doubtful)}"
        return _Proposal(_question(name, sparse), is_land_cover, year, kept)
    why = "the plots may represent every class" if is_chance else "maps only these classes"
    mask = {"source": name, "keep": sorted(keep + doubtful)}
    line = Line("mask", mask, f"{why}. Plots: {held}", is_chance)
    return _Proposal(line, is_land_cover, year, 1 if is_chance else kept)


def _question(name: str, facts: str) -> Line:
    hint = (
        'replace "?" with a list of the classes to map, such as forest, or delete this line to '
        f"map all the ground. {facts}"
    )
    return Line("mask", {"source": name, "keep": UNKNOWN}, hint)
