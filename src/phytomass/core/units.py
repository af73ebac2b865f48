"""Units of the target, and their conversion to a total over an area."""

import re
import unicodedata
from dataclasses import dataclass

MEGAGRAMS = {
    "Mg": 1.0,
    "t": 1.0,
    "tonne": 1.0,
    "tonnes": 1.0,
    "dt": 0.1,
    "kg": 1e-3,
    "g": 1e-6,
    "lb": 0.45359237e-3,
    "lbs": 0.45359237e-3,
}
CUBIC_METRES = {"m3": 1.0, "ft3": 0.3048**3, "cuft": 0.3048**3}
SQUARE_METRES = {"m2": 1.0, "ft2": 0.3048**2, "sqft": 0.3048**2}
HECTARES = {
    "ha": 1.0,
    "hectare": 1.0,
    "hm2": 1.0,
    "m2": 1e-4,
    "km2": 100.0,
    "ac": 0.40468564224,
    "acre": 0.40468564224,
}
# "mg/ha" is read as Mg/ha, since no vegetation weighs milligrams per hectare. But "mg/m2" can
# really mean milligrams, so it gets no total.
_SMALL_AREAS = ("m2",)
_QUALIFIER = re.compile(r"(?:dm|dw|agb|drymatter|dryweight)$")
_QUOTIENT = re.compile(r"(?P<amount>.+?)(?:/|per)(?P<area>[a-z]+2?)")
_PRODUCT = re.compile(r"(?P<amount>.+?)[ .·⋅*]+(?P<area>[a-z]+) ?-(?P<power>[12])")


@dataclass(frozen=True)
class Unit:
    """A unit such as Mg/ha: value x `to_total_per_ha` x hectares is a total in `total_label`."""

    label: str
    total_label: str | None = None  # None unless the unit is a mass or a volume per area
    to_total_per_ha: float = 1.0

    @classmethod
    def parse(cls, text: str) -> "Unit":
        """Read a unit. Any text is accepted; only a known mass or volume per area has totals."""
        label = text.strip()
        amount, area = _split(label)
        hectares = HECTARES.get(area)
        if hectares is None or (area in _SMALL_AREAS and label.startswith("mg")):
            return cls(label)
        for total_label, factors in (("Mg", MEGAGRAMS), ("m3", CUBIC_METRES)):
            for name, factor in factors.items():
                if name.casefold() == amount:
                    return cls(label, total_label, factor / hectares)
        return cls(label)

    @property
    def is_mass(self) -> bool:
        return self.total_label == "Mg"


def square_metres(area_unit: str) -> float:
    """Return the m2 in one unit of land area, such as "ha"."""
    return 1e4 * HECTARES[area_unit]


def _split(label: str) -> tuple[str, str]:
    """Split a unit such as "g/m²", "t per ha" or "Mg ha-1" into its amount and its area."""
    plain = unicodedata.normalize("NFKC", label).casefold().replace("há", "ha")
    plain = re.sub(r"[\^(){}]", "", re.sub("[−–]", "-", plain))
    if found := _PRODUCT.fullmatch(plain):
        area = found["area"] + ("2" if found["power"] == "2" else "")
    elif found := _QUOTIENT.fullmatch(plain.replace(" ", "")):
        area = found["area"]
    else:
        return plain, ""
    return _QUALIFIER.sub("", found["amount"].replace(" ", "")), area
