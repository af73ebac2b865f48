"""Convert stand volume to biomass with the biomass expansion factor method: B = a V + b."""

import numpy as np
import pandas as pd

from phytomass.core import journal
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError, listing, suggestion
from phytomass.field.settings import ExpansionSettings
from phytomass.field.species import longest_match, species_key
from phytomass.io.input_table import InputTable

# Chinese forest types, from Table 1 of Li et al. 2016 (doi 10.17521/cjpe.2015.0193).
BUILT_IN = {
    "Cunninghamia lanceolata": (0.4652, 19.141),
    "Pinus massoniana": (0.5034, 20.547),
    "Other pines and conifers": (0.5168, 33.238),
    "Cryptomeria": (0.4158, 41.3318),
    "Metasequoia": (0.4158, 41.3318),
    "Cupressus funebris": (0.6129, 46.1451),
    "Quercus": (1.1453, 8.5473),
    "Schima": (1.0357, 8.0591),
    "Cinnamomum": (1.0357, 8.0591),
    "Hardwoods": (1.1783, 2.5585),
    "Soft broadleaves": (0.4754, 30.603),
    "Mixed conifers": (0.5894, 24.5151),
    "Mixed broadleaves": (0.9788, 5.3764),
    "Mixed conifer and broadleaf": (0.8136, 18.466),
}
BUILT_IN_WARNING = (
    "Biomass comes from built-in expansion coefficients for Chinese forest types, as tabulated by "
    "Li et al. (2016). They may include roots, which would overstate above-ground biomass, and "
    "other editions differ. Give your own under [plots.expansion] coefficients if you have them."
)


def expand(volume: Array, table: InputTable, settings: ExpansionSettings) -> Array:
    """Convert m3/ha to Mg/ha. A plot with no volume gets 0, not the intercept b."""
    own, built_in = (
        {species_key(name): pair for name, pair in pairs.items()}
        for pairs in (settings.coefficients, BUILT_IN)
    )
    names = [*settings.coefficients, *BUILT_IN]
    column = settings.forest_type if table.has(settings.forest_type) else None
    types = table.classes(column) if column else pd.Categorical([settings.forest_type] * len(table))
    pairs, from_built_in = np.full((len(types.categories), 2), np.nan), []
    for position, key in enumerate(map(species_key, types.categories)):
        if name := longest_match(key, own):
            pairs[position] = own[name]
        elif name := longest_match(key, built_in):
            pairs[position] = built_in[name]
            from_built_in.append(position)
    a, b = pairs[types.codes].T
    stocked = volume > 0
    if column is None and np.isnan(a).any():
        raise InputError(
            f"forest_type = '{settings.forest_type}' is neither a column of {table.name} nor a "
            f"known type. {suggestion(settings.forest_type, [*table.columns, *names])}"
        )
    complaint = f"has no coefficients. Add them, or use one of: {listing(names, most=30)}."
    table.refuse(stocked & np.isnan(a), complaint, column)
    if np.isin(types.codes[stocked], from_built_in).any():
        journal.warn(BUILT_IN_WARNING)
    biomass = np.where(stocked, a * volume + b, volume)
    table.refuse(biomass < 0, "the expansion coefficients give a negative biomass. Check them.")
    return biomass
