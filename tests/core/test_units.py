import pytest

from phytomass.core.units import Unit


@pytest.mark.parametrize(
    ("spellings", "total", "factor"),
    [
        (["Mg/ha", "t/ha", "Mg ha-1", "Mg·ha⁻¹", "tonnes per hectare", "t/hm2", "mg/ha"], "Mg", 1),
        (["kg/ha", "kg/há", "kg DM/ha", "kg ha^-1"], "Mg", 0.001),
        (["g/m²", "g m-2", "g/m^2"], "Mg", 0.01),
        (["kg/m2"], "Mg", 10),
        (["lb/acre"], "Mg", 0.00112085),
        (["m³/ha", "m3 ha-1", "M3 / HA"], "m3", 1),
        (["ft3/ac"], "m3", 0.0699725),
        (["m2/ha", "m²/ha"], "m2", 1),
    ],
)
def test_ordinary_spellings(spellings, total, factor):
    for spelling in spellings:
        unit = Unit.parse(spelling)
        assert (unit.label, unit.total_label, unit.is_mass) == (spelling, total, total == "Mg")
        assert unit.to_total_per_ha == pytest.approx(factor, rel=1e-5)


@pytest.mark.parametrize("text", ["", "m", "%", "kg", "tons/acre", "mg/m2", "t/ha/yr"])
def test_other_units_have_no_totals(text):
    assert Unit.parse(text).total_label is None
