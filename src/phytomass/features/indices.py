"""Spectral indices, written in band roles so that they work for any sensor with those bands.

Inputs are surface reflectance from 0 to 1. B, G and R are blue, green and red. RE1 to RE3 are the
red edge, N and N2 are the broad and narrow near infrared, and S1 and S2 are short-wave infrared.
"""

from phytomass.core.errors import InputError, suggestion

ROLES = ("B", "G", "R", "RE1", "RE2", "RE3", "N", "N2", "S1", "S2")

INDICES = {
    "NDVI": "(N - R) / (N + R)",
    "DVI": "N - R",
    "SR": "N / R",
    "SR_INV": "R / N",
    "SQRT_SR": "sqrt(N / R)",
    "MSR": "(N / R - 1) / sqrt(N / R + 1)",
    "TNDVI": "sqrt((N - R) / (N + R) + 0.5)",
    "RDVI": "(N - R) / sqrt(N + R)",
    "NLI": "(N^2 - R) / (N^2 + R)",
    "WDRVI_SCALED": "(0.02 * N - R) / (0.02 * N + R) + 0.98 / 1.02",
    "SAVI": "1.5 * (N - R) / (N + R + 0.5)",
    "OSAVI": "(N - R) / (N + R + 0.16)",
    "MSAVI": "(2 * N + 1 - sqrt((2 * N + 1)^2 - 8 * (N - R))) / 2",
    "PVI": "(N - R) / sqrt(2)",  # for a soil line N = R
    "EVI": "2.5 * (N - R) / (N + 6 * R - 7.5 * B + 1)",
    "ARVI": "(N - (2 * R - B)) / (N + (2 * R - B))",
    "GARI": "(N - (G - (B - R))) / (N + (G - (B - R)))",
    "VARI": "(G - R) / (G + R - B)",
    "SPVI": "0.4 * 3.7 * (N - R) - 1.2 * abs(G - R)",
    "CIG": "N / G - 1",
    "SR_GREEN": "N / G",
    "NDWI": "(G - N) / (G + N)",
    "NORM_R": "R / (N + R + G)",
    "NORM_G": "G / (N + R + G)",
    "NORM_NIR": "N / (N + R + G)",
    "RI": "(R - G) / (R + G)",
    "NGRDI": "(G - R) / (G + R)",
    "RGRI": "R / G",
    "NDII": "(N - S1) / (N + S1)",
    "NDII_8A": "(N2 - S1) / (N2 + S1)",
    "NBR_8A": "(N2 - S2) / (N2 + S2)",
    "NMDI_8A": "(N2 - (S1 - S2)) / (N2 + (S1 - S2))",
    "NDPI": "(N - (0.74 * R + 0.26 * S1)) / (N + (0.74 * R + 0.26 * S1))",
    "SR_SWIR1": "S1 / R",
    "SR_SWIR2": "S2 / R",
    "CIRE": "N / RE1 - 1",
    "SR_RE": "N / RE1",
    "RENDVI": "(RE2 - RE1) / (RE2 + RE1)",
    "MSR_RE": "(N2 / RE1 - 1) / sqrt(N2 / RE1 + 1)",
    "WDRVI_RE": "(0.01 * N - RE1) / (0.01 * N + RE1) + 0.99 / 1.01",
    "PSRI": "(R - B) / RE2",
    "MTCI": "(RE2 - RE1) / (RE1 - R)",
    "MCARI": "((RE1 - R) - 0.2 * (RE1 - G)) * (RE1 / R)",
    "MCARI2": (
        "1.5 * (2.5 * (N - R) - 1.3 * (N - G)) / sqrt((2 * N + 1)^2 - (6 * N - 5 * sqrt(R)) - 0.5)"
    ),
    "MTVI2": (
        "1.5 * (1.2 * (N - G) - 2.5 * (R - G)) / sqrt((2 * N + 1)^2 - (6 * N - 5 * sqrt(R)) - 0.5)"
    ),
    "TCARI": "3 * ((RE1 - R) - 0.2 * (RE1 - G) * (RE1 / R))",
    "TCARI705": "3 * ((RE2 - RE1) - 0.2 * (RE2 - G) * (RE2 / RE1))",
    "TRIVI": "0.5 * (120 * (RE2 - G) - 200 * (R - G))",
    "IRECI": "(RE3 - R) / (RE1 / RE2)",
    "S2REP": "705 + 35 * ((RE3 + R) / 2 - RE1) / (RE2 - RE1)",
}

# Names that the literature gives to more than one formula.
AMBIGUOUS = {
    "RVI": ("SR", "SR_INV"),
    "TVI": ("TNDVI", "TRIVI"),
    "GRVI": ("SR_GREEN", "NGRDI"),
    "RGVI": ("RI", "NGRDI"),
    "SQRT": ("SQRT_SR", "TNDVI"),
}

SETS = {
    "all": tuple(INDICES),
    # The 35 candidate indices of the clrx recipe.
    "clrx": (
        *("NDVI", "DVI", "SR", "RDVI", "NLI", "WDRVI_SCALED", "SAVI", "EVI", "GARI", "VARI"),
        *("SPVI", "CIG", "NORM_R", "NORM_G", "NORM_NIR", "RI", "RGRI", "NDII_8A", "NBR_8A"),
        *("NMDI_8A", "SR_SWIR1", "SR_SWIR2", "CIRE", "MSR_RE", "WDRVI_RE", "PSRI", "MTCI"),
        *("MCARI", "MCARI2", "MTVI2", "TCARI", "TCARI705", "TRIVI", "IRECI", "S2REP"),
    ),
}


def standard_name(name: str) -> str:
    """Return the standard spelling of the name of an index, or of a set of indices.

    >>> standard_name("ndvi")
    'NDVI'
    """
    if name.lower() in SETS:
        return name.lower()
    if name.upper() in AMBIGUOUS:
        meanings = " or ".join(f"{index} = {INDICES[index]}" for index in AMBIGUOUS[name.upper()])
        raise InputError(f"The index name '{name}' is ambiguous. Write {meanings}.")
    if name.upper() not in INDICES:
        raise InputError(
            f"Unknown index '{name}'. {suggestion(name, [*SETS, *INDICES])} "
            "Define your own indices in [features.formulas]."
        )
    return name.upper()
