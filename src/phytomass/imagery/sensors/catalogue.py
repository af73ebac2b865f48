"""What is known of each sensor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from phytomass.imagery.scene import Scene
from phytomass.imagery.sensors import landsat, plain, radar, sentinel2, terraclimate
from phytomass.imagery.sensors.request import Request
from phytomass.imagery.source import Kind


@dataclass(frozen=True)
class Product:
    kind: Kind
    read: Callable[[Request], list[Scene]]
    roles: tuple[Mapping[str, str], ...] = field(default=({},))  # alternatives, the best first


PRODUCTS: dict[str | None, Product] = {
    None: Product("plain", plain.read_plain),
    "classes": Product("classes", plain.read_classes),
    "dem": Product("elevation", plain.read_dem),
    "sentinel-2": Product("optical", sentinel2.read, (sentinel2.ROLES,)),
    "landsat": Product("optical", landsat.read, (landsat.ROLES,)),
    "palsar": Product("radar", radar.read, radar.ROLES),
    "sentinel-1": Product("radar", radar.read, radar.ROLES[::-1]),
    "terraclimate": Product("climate", terraclimate.read),
}
