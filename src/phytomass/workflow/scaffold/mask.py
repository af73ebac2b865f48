"""Write the [map] table of a new study, with a mask from the classes that hold the plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoSeries

from phytomass.core.errors import InputError, listing
from phytomass.features.sampling import sample_plots
from phytomass.features.settings import FeatureSettings
from phytomass.features.stack import FeatureStack
from phytomass.field.plots import load_plots
from phytomass.field.settings import PlotSettings
from phytomass.imagery.class_maps import sample_patches, sampled_classes
from phytomass.imagery.compositing import CompositeSource
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.sources import open_sources
from phytomass.workflow.scaffold.toml_lines import Line, Section
from phytomass.workflow.study import UNKNOWN

_AREA = Line("area", "boundary.gpkg", "limits the map and the totals to these polygons", True)
_POSITION_KEYS = ("path", "layer", "sheet", "x", "y", "crs", "utm_zone")
_CHANCE = 0.01  # of having so few plots in the other classes, had they been sampled too


def map_section(sections: Sequence[Section]) -> Section:
    """Return [map]. Its mask is from the class map in which the plots fill the least ground."""
    sources = {
        s.keys[1]: _keys(s) for s in sections if s.keys[0] == "sources" and not s.off_because
    }
    maps = {name: keys for name, keys in sources.items() if keys.get("sensor") == "classes"}
    if not maps or len(sources) == 1:
        return Section(("map",), [_AREA])
    positions = _positions(sections)
    proposals = [_proposal(name, keys, positions) for name, keys in maps.items()]
    return Section(("map",), [min(proposals, key=lambda pair: pair[0])[1], _AREA])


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


def _proposal(name: str, keys: dict[str, Any], positions: GeoSeries | None) -> tuple[float, Line]:
    """Return the share of a class map that its mask would keep, and the line of that mask."""
    shares, counts = pd.Series(dtype=float), pd.Series(dtype=int)
    try:
        source = open_sources({name: SourceSettings.parse(keys)})[name]
        assert isinstance(source, CompositeSource)
        pixels = np.concatenate([[], *(p.ravel() for p in sample_patches(source.scenes[0]))])
        shares = pd.Series(pixels).dropna().astype(int).value_counts(normalize=True)
        if positions is not None:
            stack = FeatureStack.plan({name: source}, source.grid, FeatureSettings())
            codes = sample_plots(stack, positions).values.iloc[:, 0]
            counts = codes.dropna().astype(int).value_counts()
    except InputError:
        pass  # the run reports this too
    if counts.empty:
        hint = (
            f'replace "?" with the classes to map, such as forest, or delete this line to map all '
            f"the ground. The classes are {listing(sorted(shares.index), most=20) or 'not known'}"
        )
        return 1, Line("mask", {"source": name, "keep": UNKNOWN}, hint)
    keep = sampled_classes(counts.to_dict(), shares.to_dict())
    kept = float(shares[shares.index.isin(keep)].sum())
    held = listing((f"{count} in class {code}" for code, count in counts.items()), most=12)
    is_chance = kept ** int(counts[keep].sum()) > _CHANCE
    why = "the plots represent nearly all the ground" if is_chance else "maps only these classes"
    return kept, Line("mask", {"source": name, "keep": keep}, f"{why}. Plots: {held}", is_chance)
