import numpy as np

import phytomass
from tests.workflow.site import Site, read_map, write_raster


def test_a_class_that_no_plot_had_is_flagged_and_counted_and_changes_no_other_pixel(tmp_path):
    site = Site.make(tmp_path)
    classes = np.where(site.truth > np.median(site.truth), 10, 20)
    study = site.study(map={"tile_size": 16})
    cover = write_raster(tmp_path / "cover.tif", {"class": classes})
    study["sources"]["cover"] = {"sensor": "classes", "path": cover}
    before = read_map(phytomass.run(study, site.out).folder)
    classes[:3, :20] = 40
    write_raster(tmp_path / "cover.tif", {"class": classes})
    results = phytomass.predict(site.out / "model", study, tmp_path / "later")
    after = read_map(results.folder)
    assert np.array_equal(after[:, classes != 40], before[:, classes != 40])
    assert not after[3, classes == 40].any()
    assert any(warning.startswith("60 pixels") for warning in results.warnings)
