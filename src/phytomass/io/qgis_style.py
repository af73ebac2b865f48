"""The style that QGIS applies when it opens the map."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from phytomass.core.arrays import Array

VIRIDIS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")


def write_style(path: Path, estimates: Array, unit: str) -> None:
    """Colours the first band from 0 to the 99th percentile of `estimates`."""
    top = float(f"{np.percentile(estimates, 99):.2g}") or 1.0
    root = Element("qgis", version="3.28.0", styleCategories="Symbology")
    renderer = SubElement(
        SubElement(root, "pipe"),
        "rasterrenderer",
        type="singlebandpseudocolor",
        band="1",
        opacity="1",
        alphaBand="-1",
        classificationMin="0",
        classificationMax=str(top),
    )
    ramp = SubElement(
        SubElement(renderer, "rastershader"),
        "colorrampshader",
        colorRampType="INTERPOLATED",
        minimumValue="0",
        maximumValue=str(top),
        clip="0",
    )
    for value, colour in zip(np.linspace(0, top, len(VIRIDIS)), VIRIDIS, strict=True):
        label = f"{value:g} {unit}".strip()
        SubElement(ramp, "item", value=str(value), color=colour, alpha="255", label=label)
    ElementTree(root).write(path, encoding="utf-8")
