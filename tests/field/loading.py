from phytomass.field.plots import load_plots
from phytomass.field.settings import PlotSettings, TreeSettings

LONLAT = {"x": "lon", "y": "lat", "crs": "EPSG:4326"}


def plots(path, fold_column=None, need_target=True, **keys):
    settings = PlotSettings(path=path, **{"id": "id", "target": "agb", "unit": "Mg/ha", **keys})
    return load_plots(settings, None, fold_column=fold_column, need_target=need_target)


def trees(path, listed=None, **keys):
    usual = {"plot": "plot", "diameter": "d", "diameter_unit": "cm", "area": 100, "equation": "D"}
    settings = TreeSettings(path=path, **{**usual, **keys})
    return load_plots(PlotSettings(id="id", **listed) if listed else None, settings)


def targets(loaded):
    return dict(zip(loaded.table["id"], loaded.table["target"], strict=True))
