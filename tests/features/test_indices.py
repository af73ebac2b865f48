import numpy as np
import pytest
import spyndex
from pydantic import ValidationError

from phytomass.core.errors import InputError
from phytomass.core.journal import recording
from phytomass.features.indices import INDICES
from phytomass.features.settings import FeatureSettings
from tests.features.fakes import S2_ROLES, MemorySource, computed, names, optical, plan, radar

REFLECTANCE = [0.031, 0.058, 0.042, 0.104, 0.253, 0.312, 0.347, 0.361, 0.183, 0.079]
EXPECTED = {
    "NDVI": 0.784062,
    "DVI": 0.305000,
    "SR": 8.261905,
    "SR_INV": 0.121037,
    "SQRT_SR": 2.874353,
    "MSR": 2.386165,
    "TNDVI": 1.133164,
    "RDVI": 0.489018,
    "NLI": 0.482787,
    "WDRVI_SCALED": 0.244397,
    "SAVI": 0.514623,
    "OSAVI": 0.555556,
    "MSAVI": 0.519267,
    "PVI": 0.215668,
    "EVI": 0.557995,
    "ARVI": 0.735000,
    "GARI": 0.668269,
    "VARI": 0.231884,
    "SPVI": 0.432200,
    "CIG": 4.982759,
    "SR_GREEN": 5.982759,
    "NDWI": -0.713580,
    "NORM_R": 0.093960,
    "NORM_G": 0.129754,
    "NORM_NIR": 0.776286,
    "RI": -0.160000,
    "NGRDI": 0.160000,
    "RGRI": 0.724138,
    "NDII": 0.309434,
    "NDII_8A": 0.327206,
    "NBR_8A": 0.640909,
    "NMDI_8A": 0.552688,
    "NDPI": 0.630409,
    "SR_SWIR1": 4.357143,
    "SR_SWIR2": 1.880952,
    "CIRE": 2.336538,
    "SR_RE": 3.336538,
    "RENDVI": 0.417367,
    "MSR_RE": 1.168665,
    "WDRVI_RE": 0.044774,
    "PSRI": 0.043478,
    "MTCI": 2.403226,
    "MCARI": 0.130743,
    "MCARI2": 0.506473,
    "MTVI2": 0.506473,
    "TCARI": 0.117657,
    "TCARI705": 0.162375,
    "TRIVI": 13.300000,
    "IRECI": 0.656827,
    "S2REP": 722.147651,
}
# Ours, then spyndex's name and what to pass it: a constant, or the role to use in another's place.
SPYNDEX = {
    **{name: (name, {}) for name in ["NDVI", "DVI", "SR", "MSR", "RDVI", "NLI", "OSAVI", "MSAVI"]},
    **{name: (name, {}) for name in ["GARI", "VARI", "CIG", "NDWI", "RI", "NGRDI", "RGRI", "NDII"]},
    **{name: (name, {}) for name in ["CIRE", "RENDVI", "PSRI", "MTCI", "MCARI", "MCARI2", "MTVI2"]},
    **{name: (name, {}) for name in ["TCARI", "IRECI", "S2REP"]},
    "TNDVI": ("TVI", {}),
    "SAVI": ("SAVI", {"L": 0.5}),
    "EVI": ("EVI", {"g": 2.5, "C1": 6, "C2": 7.5, "L": 1}),
    "ARVI": ("ARVI", {"gamma": -1}),
    "SR_GREEN": ("GRVI", {}),
    "NORM_R": ("NormR", {}),
    "NORM_G": ("NormG", {}),
    "NORM_NIR": ("NormNIR", {}),
    "NDII_8A": ("NDII", {"N": "N2"}),
    "NBR_8A": ("NBR", {"N": "N2"}),
    "NMDI_8A": ("NMDI", {"N": "N2"}),
    "NDPI": ("NDPI", {"alpha": 0.74}),
    "SR_SWIR1": ("DSWI3", {}),
    "TRIVI": ("TriVI", {"N": "RE2"}),
}
LANDSAT_ROLES = {"B": "B2", "G": "B3", "R": "B4", "N": "B5", "S1": "B6", "S2": "B7"}


def leaf(noise=0.0):
    factors = 1 + noise * np.random.default_rng(0).uniform(-1, 1, (10, 5, 5))
    layers = dict(zip(S2_ROLES.values(), (factors.T * REFLECTANCE).T, strict=True))
    return MemorySource("s2", layers, "optical", S2_ROLES)


def test_every_index_has_its_known_value():
    values = computed(plan(leaf(), indices="all"))
    assert len(INDICES) == len(EXPECTED) == 50
    for name, expected in EXPECTED.items():
        assert values[f"s2_{name}"][0, 0] == pytest.approx(expected, rel=1e-6, abs=1e-6), name


def test_indices_match_spyndex():
    source = leaf(noise=0.2)
    values = computed(plan(source, indices="all"))
    bands = {role: source.layers[band] for role, band in S2_ROLES.items()}
    for ours, (theirs, changes) in SPYNDEX.items():
        given = bands | {key: bands.get(value, value) for key, value in changes.items()}
        expected = spyndex.computeIndex(theirs, given)
        np.testing.assert_allclose(values[f"s2_{ours}"], expected, 1e-5, 1e-6, err_msg=ours)


@pytest.mark.parametrize(
    ("name", "candidates"), [("RVI", "SR = .*SR_INV"), ("tvi", "TNDVI.*TRIVI")]
)
def test_ambiguous_names_are_refused_with_their_meanings(name, candidates):
    with pytest.raises(ValidationError, match=candidates):
        FeatureSettings(indices=[name])


def test_a_misspelt_index_gets_a_suggestion():
    with pytest.raises(ValidationError, match="Did you mean 'NDVI'"):
        FeatureSettings(indices=["NDVII"])


def test_an_undefined_index_is_missing_on_covered_ground():
    source = leaf()
    source.layers["B4"][0, 0] = 0
    values, covered = plan(source, indices=["SR"]).subset(["s2_SR"]).compute(source.grid)
    assert np.isnan(values[0, 0, 0]) and np.isnan(values).sum() == 1 and covered.all()


def test_each_sensor_gets_the_indices_that_it_has_bands_for():
    landsat = optical(name="oli", roles=LANDSAT_ROLES)
    with recording() as journal:
        values = computed(plan(optical(), landsat, indices=["ndvi", "MTCI"]))
    red, infrared = landsat.layers["B4"], landsat.layers["B5"]
    np.testing.assert_allclose(values["oli_NDVI"], (infrared - red) / (infrared + red), atol=1e-6)
    assert "s2_MTCI" in values and "oli_MTCI" not in values
    assert journal.decisions == ["'oli' lacks the bands for these indices: MTCI."]


def test_an_impossible_index_is_an_error_only_if_the_user_asked():
    with pytest.raises(InputError, match="no source has the bands for NDVI"):
        plan(radar(), indices=["NDVI"])
    with recording() as journal:
        assert names(plan(radar(), indices=["NDVI"], demands=())) == [
            "sar_HH",
            "sar_HV",
            "sar_ratio",
        ]
    assert "left out" in journal.decisions[0]


def test_formulas_take_roles_bands_and_feature_names():
    s2, sar = optical(), radar()
    texts = {"role": "N^2", "band": "B8 * B8", "both": "s2_B8 * sar_HV"}
    values = computed(plan(s2, sar, formulas=texts))
    np.testing.assert_allclose(values["s2_role"], s2.layers["B8"] ** 2, rtol=1e-6)
    np.testing.assert_allclose(values["s2_band"], values["s2_role"], rtol=1e-6)
    np.testing.assert_allclose(values["s2_both"], values["s2_B8"] * values["sar_HV"], rtol=1e-6)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"x": "B88"}, "x: .*unknown name"),
        ({"x": "B8 / HV"}, "no single source"),
        ({"x": "1 + 1"}, "no single source"),
        ({"B4": "N"}, "named s2_B4"),
    ],
)
def test_impossible_formulas_are_refused(texts, message):
    with pytest.raises(InputError, match=message):
        plan(optical(), radar(), formulas=texts)
