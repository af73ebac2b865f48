import numpy as np
import pandas as pd
import pytest
from affine import Affine

import phytomass
from phytomass import InputError
from phytomass.mapping.model_folder import read_model
from tests.workflow.site import TRANSFORM, read_map, write_raster


def rasters(path):
    return {"sources": {"image": {"path": path}}}


def fit_on_table(site, factor=1, **sections):
    site.plots[["red", "nir"]] *= factor
    study = site.study({"predictors": ["red", "nir"]}, **sections)
    del study["sources"]
    return phytomass.fit(study, site.out).folder / "model"


def test_bands_are_matched_by_name(site):
    model = phytomass.run(site.study(), site.out).folder / "model"
    turned = write_raster(site.folder / "turned.tif", dict(reversed(site.bands.items())))
    again = phytomass.predict(model, rasters(turned), site.folder / "again")
    assert np.array_equal(read_map(again.folder), read_map(site.out))
    lacking = write_raster(site.folder / "lacking.tif", {"red": site.bands["red"]})
    with pytest.raises(InputError, match="lacks the bands nir"):
        phytomass.predict(model, rasters(lacking), site.folder / "again")


def test_finer_imagery_is_read_at_the_size_the_model_learnt(site):
    model = phytomass.run(site.study(), site.out).folder / "model"
    fine = {name: band.repeat(3, 0).repeat(3, 1) for name, band in site.bands.items()}
    path = write_raster(site.folder / "fine.tif", fine, transform=TRANSFORM @ Affine.scale(1 / 3))
    assert (
        read_map(phytomass.predict(model, rasters(path), site.folder / "fine").folder).shape[1] < 63
    )


def test_the_distance_term_holds_only_on_the_imagery_it_was_fitted_on(site):
    study = site.study(model={"learner": "gaussian-process"})
    model = phytomass.run(study, site.out).folder / "model"
    assert read_model(model).fitted.uses_location
    copy = site.folder / "copy.tif"
    copy.write_bytes((site.folder / "image.tif").read_bytes())
    site.bands["red"][0, 0] += 0.001
    other = write_raster(site.folder / "other.tif", site.bands)

    def predicted(path, **options):
        return read_map(
            phytomass.predict(model, rasters(path), site.folder / "p", **options).folder
        )

    original = read_map(site.out)
    assert np.array_equal(predicted(copy), original)
    np.testing.assert_allclose(predicted(other, keep_location=True)[:, 1:], original[:, 1:], 1e-5)
    dropped = predicted(other)
    assert np.abs(dropped[0] - original[0]).mean() > 1
    assert (dropped[2] - dropped[1]).mean() > (original[2] - original[1]).mean()


def test_a_confidential_model_holds_no_positions(site):
    folder = fit_on_table(site, confidential=True, model={"learner": "gaussian-process"})
    model = read_model(folder.parent / "private" / "model")
    assert (model.projection, model.reference_plots, model.fitted.uses_location) == (
        None,
        None,
        False,
    )


def test_a_table_is_predicted_row_by_row(site):
    model = fit_on_table(site, model={"learner": "ridge"})
    slope = np.linalg.lstsq(site.plots[["nir", "red"]].assign(one=1), site.plots["agb"])[0][0]
    table = pd.DataFrame({"nir": [0.25, 0.35, None, 9], "red": [0.05, 0.05, None, 0.05]})
    rows = phytomass.predict(model, {"plots": {"path": table}}, site.folder / "p").predictions
    assert rows["status"].tolist() == ["used", "used", "no predictor values", "used"]
    assert rows["predicted"][1] - rows["predicted"][0] == pytest.approx(0.1 * slope, rel=0.05)
    assert rows["applicable"].dropna().tolist() == [1, 1, 0]


def test_a_table_of_scaled_reflectance_maps_the_matching_image(site):
    model = fit_on_table(site, factor=10_000)
    results = phytomass.predict(model, rasters(site.folder / "image.tif"), site.folder / "p")
    assert np.corrcoef(read_map(results.folder)[0].ravel(), site.truth.ravel())[0, 1] > 0.8
    assert "The column 'nir' is image_nir times 10,000." in results.decisions


def test_a_table_that_disagrees_with_the_image_is_refused(site):
    model = fit_on_table(site, factor=255)
    with pytest.raises(InputError, match=r"'red' .* does not agree"):
        phytomass.predict(model, rasters(site.folder / "image.tif"), site.folder / "p")


def test_a_column_finds_a_source_of_its_name_under_the_default_recipe(site):
    model = fit_on_table(site)
    sources = {
        name: {"path": write_raster(site.folder / f"{name}.tif", {"": band})}
        for name, band in site.bands.items()
    }
    apart = phytomass.predict(model, {"sources": sources}, site.folder / "apart")
    stacked = phytomass.predict(model, rasters(site.folder / "image.tif"), site.folder / "stacked")
    assert np.array_equal(read_map(apart.folder), read_map(stacked.folder))


def test_a_source_is_composited_as_in_training(site):
    write_raster(site.folder / "on_2022-04-01.tif", {k: 2 * band for k, band in site.bands.items()})
    write_raster(site.folder / "on_2022-08-01.tif", site.bands)
    site.plots["day"] = "2022-08-02"
    scenes = rasters(site.folder / "on_*.tif")
    nearest = {"image": scenes["sources"]["image"] | {"composite": "nearest-date"}}
    study = site.study({"date": "day"}, sources=nearest, model={"learner": "gaussian-process"})
    model = phytomass.run(study, site.out).folder / "model"
    again = phytomass.predict(model, scenes | {"map": {"date": "2022-08-02"}}, site.folder / "p")
    assert np.array_equal(read_map(again.folder), read_map(site.out))


def test_a_model_of_corrected_imagery_refuses_imagery_it_cannot_correct(site):
    lit = {"path": site.folder / "image.tif", "sun_elevation": 30, "sun_azimuth": 160}
    dem = {"sensor": "dem", "path": write_raster(site.folder / "dem.tif", {"z": site.truth})}
    study = site.study(sources={"image": lit | {"terrain_correction": True}, "dem": dem})
    study["model"]["feature_sets"] = {"image": ["plain"]}
    model = phytomass.fit(study, site.out).folder / "model"
    with pytest.raises(InputError, match=r"terrain_correction.*dem"):
        phytomass.predict(model, {"sources": {"image": lit}}, site.folder / "p")


def test_a_model_per_stratum_gives_its_map_on_its_own_features_file(site):
    cover = np.tile([10] * 30 + [20] * 30, (60, 1))
    site.plots["agb"] += 200 * (site.plots["column"] >= 30)
    study = site.study()
    study["sources"]["cover"] = {"path": write_raster(site.folder / "cover.tif", {"c": cover})}
    study["model"] |= {"strata": "cover", "smallest_stratum": 20}
    phytomass.run(study, site.out)
    table = {"plots": {"path": site.out / "features.csv", "stratum": "cover_class"}}
    rows = phytomass.predict(site.out / "model", table, site.folder / "p").predictions
    mapped = read_map(site.out)[0, site.plots["row"], site.plots["column"]]
    np.testing.assert_allclose(rows["predicted"], mapped, rtol=1e-5)


def test_classes_match_in_any_case_and_new_ones_are_named(site):
    site.plots["type"] = ["Birch", "Spruce"] * 40
    study = site.study({"predictors": ["nir", "type"]}, sources={})
    model = phytomass.fit(study, site.out).folder / "model"
    table = pd.DataFrame({"nir": 0.3, "type": ["SPRUCE", "Oak"]})
    results = phytomass.predict(model, {"plots": {"path": table}}, site.folder / "p")
    assert results.predictions["applicable"].tolist() == [1, 0]
    assert "No plot of the model had these classes of type: Oak." in results.warnings
