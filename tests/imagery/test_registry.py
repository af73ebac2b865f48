"""What the rest of the package derives from the declarations of the sensors."""

import subprocess
import sys

import pytest

from phytomass.imagery.sensors.registry import SENSORS
from phytomass.imagery.settings import SourceSettings


def test_the_schema_lists_the_released_sensors():
    names = SourceSettings.model_json_schema()["properties"]["sensor"]["anyOf"][0]["enum"]
    released = ["sentinel-2", "landsat", "palsar", "sentinel-1", "dem", "terraclimate", "classes"]
    assert set(released) <= set(names) == set(SENSORS) - {None}


def test_every_declared_key_exists():
    declared = {key for sensor in SENSORS.values() for key in sensor.keys}
    assert declared and declared <= set(SourceSettings.model_fields)


@pytest.mark.parametrize(
    ("key", "value", "sensors"),
    [
        ("platform", 8, ["landsat"]),
        ("clear_classes", [4], ["sentinel-2"]),
        ("units", "dB", ["palsar", "sentinel-1", "terraclimate"]),
    ],
)
def test_one_sensors_key_is_refused_for_the_others(key, value, sensors):
    for name in SENSORS:
        if name in sensors:
            assert getattr(SourceSettings(sensor=name, path="a.tif", **{key: value}), key) == value
        else:
            with pytest.raises(ValueError, match=f"needs `sensor` to be {' or '.join(sensors)}"):
                SourceSettings(sensor=name, path="a.tif", **{key: value})


def test_the_command_line_loads_no_reader():
    code = "import sys, phytomass.cli; print({'rasterio', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
