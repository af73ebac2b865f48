"""The declaration of a sensor: everything that the rest of phytomass needs to know about it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from phytomass.imagery.scene import Scene
from phytomass.imagery.source import Kind

if TYPE_CHECKING:
    from phytomass.imagery.sensors.context import SourceContext

# Takes a word such as "B04" or "red", and returns the sensor's name for that band, or None.
BandNamer = Callable[[str], str | None]


@dataclass(frozen=True)
class Catalogue:
    """How a STAC catalogue is searched for a sensor."""

    collections: tuple[str, ...]  # searched unless the study names a `collection`
    needs_dates: bool = True
    uses_dates: bool = True  # False if an item's date is only the date of its release
    masks: tuple[str, ...] = ()  # if any item has one of these, every item must have it
    only_if_listed: tuple[str, ...] = ()  # bands with a role that some of its products lack


@dataclass(frozen=True)
class Recognition:
    """How `phytomass init` recognises a sensor's files. A product's name counts first."""

    product_pattern: str | None = None  # a regular expression, sought in the names of the files
    folder_marker: str | None = None  # the pattern is also sought in folder names that hold this
    matches_bands: Callable[[Sequence[str]], bool] | None = None  # given the names of the bands
    keywords: tuple[str, ...] = ()  # sought in the name of a file that has one band
    band_name: BandNamer | None = None  # if a file's name is enough to tell which band it holds
    atmosphere_bands: tuple[str, ...] = ()  # these say nothing of the ground, and are left out


@dataclass(frozen=True)
class Sensor:
    """One kind of product. To add one, declare it beside its reader and list it in `registry`."""

    name: str | None  # the value of the key `sensor`; None for a plain raster
    label: str  # as in "Imagery came from ..."
    kind: Kind
    read: Callable[["SourceContext"], list[Scene]]
    roles: tuple[Mapping[str, str], ...] = ({},)  # role to band; alternatives, the best first
    keys: tuple[str, ...] = ()  # a key that any sensor lists here is refused for the others
    catalogue: Catalogue | None = None
    recognition: Recognition = Recognition()
    short_name: str | None = None  # for the source that `init` writes; by default `name`
    default_crs: str | None = None  # for a product whose files declare none
    bands_from_files: bool = False  # the files name the bands, so any name may be in `bands`
    yearly: bool = False  # a scene stands for a year, and its day is only nominal
