"""The list of sensors. Settings, catalogue searches, `init` and the report all derive from it."""

from phytomass.imagery.sensors import landsat, plain, radar, sentinel2, terraclimate
from phytomass.imagery.sensors.spec import Sensor

SENSORS: dict[str | None, Sensor] = {
    sensor.name: sensor
    for sensor in (
        sentinel2.SENTINEL_2,
        landsat.LANDSAT,
        radar.PALSAR,
        radar.SENTINEL_1,
        plain.DEM,
        terraclimate.TERRACLIMATE,
        plain.CLASSES,
        plain.PLAIN,
    )
}
