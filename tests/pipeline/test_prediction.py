import numpy as np
import pandas as pd
import pytest
from affine import Affine

import phytomass
from phytomass import InputError
from phytomass.mapping.saved import SavedModel
from tests.pipeline.site import TRANSFORM, read_map, write_raster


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
    assert SavedModel.load(model).fitted.uses_location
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
    model = SavedModel.load(folder)
    assert (model.frame, model.anchors, model.fitted.uses_location) == (None, None, False)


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
