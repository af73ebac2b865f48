"""Numbers and names as a reader wants them."""

import math
from collections.abc import Callable, Iterable

MISSING = "–"
PROTOCOLS = {
    "knndm": "kNNDM folds",
    "random": "random folds",
    "spatial": "spatial folds",
    "given": "the study's own folds",
    "holdout": "a holdout",
    "regions": "transfer between regions",
    "periods": "transfer between periods",
}


def rounded(value: float, digits: int = 3) -> str:
    """To so many significant digits, never with an exponent."""
    if not math.isfinite(value):
        return MISSING
    value = float(f"{value:.{digits}g}")
    text = _fixed(value, _places(value, digits))
    return text.rstrip("0").rstrip(".") if "." in text else text


def on_scale_of(scale: float) -> Callable[[float], str]:
    """A format for a column, with the decimals that show three digits of `scale`."""
    return lambda value: _fixed(value, max(_places(scale, 3), 0))


def two_decimals(value: float) -> str:
    return _fixed(value, 2)


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if not math.isfinite(share):
        return MISSING
    share = round(share, 9)  # shares that should sum to 1 seldom do
    if 0 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{_fixed(100 * share, 0)}%"


def amount(value: float, unit: str) -> str:
    return f"{rounded(value)} {unit}".rstrip()


def distance(metres: float) -> str:
    return f"{rounded(metres, 2)} m" if metres < 995 else f"{rounded(metres / 1000, 2)} km"


def bounded(value: float, lower: float, upper: float) -> tuple[str, str]:
    """An estimate and its interval, to the digits that the interval's width can bear."""
    if not math.isfinite(upper - lower):
        return rounded(value), ""
    places = _places((upper - lower) / 2 or value, 2)
    return _fixed(value, places), f"{_fixed(lower, places)} to {_fixed(upper, places)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def labelled(label: str, unit: str) -> str:
    return f"{label} ({unit})" if unit else label


def protocol_name(name: str) -> str:
    """Also of a subset's row of the metrics, such as "knndm, stratum = pine"."""
    protocol, comma, subset = name.partition(",")
    return PROTOCOLS.get(protocol, protocol) + comma + subset


def protocol_title(name: str) -> str:
    """The same, as a heading."""
    words = protocol_name(name).removeprefix("a ")
    return words if name.startswith("knndm") else words[0].upper() + words[1:]


def measure_name(importance: str) -> str:
    return "SHAP" if importance == "shap" else importance


def _places(value: float, digits: int) -> int:
    return digits - 1 - math.floor(math.log10(abs(value))) if 0 < abs(value) < math.inf else 0


def _fixed(value: float, places: int) -> str:
    if not math.isfinite(value):
        return MISSING
    return f"{round(value, places):z,.{max(places, 0)}f}"
