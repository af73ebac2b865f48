import json
import pickle
from collections import Counter

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from phytomass.core.errors import InputError
from phytomass.core.journal import recording
from phytomass.core.storage import pack, unpack
from phytomass.features.sampling import sample_plots
from phytomass.features.stack import FeatureStack
from phytomass.features.texture import texture
from phytomass.mapping.model_format import MODEL_TYPES
from tests.features.fakes import MemorySource, computed, names, optical, plan, plots_at, radar

SHAPE = (90, 90)
EVERYTHING = {
    "indices": ["NDVI", "EVI"],
    "texture": {"bands": ["N", "NDVI", "radar"], "window": [3, 7]},
    "context": {"bands": ["R", "NDVI", "HV", "B8_contrast_7"], "pixels": 2, "metres": 35},
}


def landscape():
    random = np.random.default_rng(2)
    s2 = optical(SHAPE)
    for values in s2.layers.values():
        values[28:36, 30:41] = np.nan
    cover = MemorySource("cover", {"class": random.choice([10, 50, 80], SHAPE)}, "classes")
    return s2, radar(SHAPE), cover


def tiled(stack, size):
    whole = np.empty((len(stack.features), *stack.grid.shape), np.float32)
    for tile in stack.grid.tiles(size):
        rows, columns = tile.first_row, tile.first_column
        whole[:, rows : rows + size, columns : columns + size] = stack.compute(tile)[0]
    return whole


@pytest.mark.parametrize("radius", [0, 17])
@pytest.mark.parametrize("options", [EVERYTHING, {"texture": {"window": 3, "components": 0.5}}])
def test_tiles_of_any_size_agree_to_the_last_bit(radius, options):
    sources = landscape()
    stack = plan(*sources, footprint=plots_at(sources[0].grid, [5], [5], radius), **options)
    for size in (32, 19):
        np.testing.assert_array_equal(tiled(stack, size), tiled(stack, 90))


@pytest.mark.parametrize(("radius", "square"), [(0, 0), (4, 0), (12.6, 0), (15, 1), (190, 0)])
def test_a_plot_centred_on_a_pixel_has_the_maps_features(radius, square):
    sources = landscape()
    rows, columns = np.array([[1, 27, 44, 60, 88, 37], [45, 33, 29, 71, 50, 41]])
    plots = plots_at(sources[0].grid, rows, columns, radius, square)
    stack = plan(*sources, footprint=plots, **EVERYTHING)
    samples = sample_plots(stack, plots)
    assert (samples.status == "used").all()
    mapped = tiled(stack, 90)[:, rows, columns].T
    np.testing.assert_allclose(samples.values, mapped, rtol=2e-6, atol=5e-6)


def test_the_default_is_each_sources_bands_and_the_radar_ratio():
    s2, sar, cover = landscape()
    stack = plan(s2, sar, cover)
    values = computed(stack)
    assert names(stack)[10:] == ["sar_HH", "sar_HV", "cover_class", "sar_ratio"]
    assert [f.name for f in stack.features if f.categorical] == ["cover_class"]
    assert values["sar_HV"][0] == pytest.approx(10 * np.log10(sar.layers["HV"][0]), abs=1e-5)
    np.testing.assert_array_equal(values["sar_ratio"], values["sar_HV"] - values["sar_HH"])


def test_the_125_variables_of_the_entropy_weighted_blend():
    source = optical()
    stack = plan(source, indices="clrx", texture={"window": 5})
    assert Counter(f.family for f in stack.features) == {"band": 10, "index": 35, "texture": 80}
    assert "s2_B4_contrast_5" in names(stack)


def test_a_subset_reads_only_what_it_needs_and_keeps_its_values():
    s2, sar, cover = landscape()
    stack = plan(s2, sar, cover, **EVERYTHING)
    whole, kept = computed(stack), ["s2_B8_entropy_3", "s2_NDVI"]
    s2.reads.clear(), sar.reads.clear()
    part = computed(stack.subset(kept))
    assert list(part) == kept and not sar.reads
    assert s2.reads == [(stack.grid.padded(1), ("B8", "B4"), None)]
    for name in kept:
        np.testing.assert_array_equal(part[name], whole[name])


def test_only_gaps_in_needed_bands_uncover_a_pixel():
    source = MemorySource("x", {"a": [[0, np.nan, 2]], "b": [[1, 1, np.nan]]})
    stack = plan(source, context={"pixels": 1})
    assert stack.compute(source.grid)[1].tolist() == [[True, False, False]]
    values, covered = stack.subset(["x_a", "x_a_context_1"]).compute(source.grid)
    assert covered.tolist() == [[True, False, True]]
    assert values[0, 0, 0] == 0 and np.isnan(values[:, 0, 1]).all()
    values, covered = stack.compute(source.grid.window(50, 50, 4, 4))
    assert np.isnan(values).all() and not covered.any()


def test_context_is_a_gaussian_mean_of_the_pixels_present():
    s2, sar, _ = landscape()
    values = computed(plan(s2, sar, context={"bands": ["R", "HV"], "pixels": 3, "metres": 30}))
    present = np.isfinite(s2.layers["B4"])

    def smoothed(layer):
        parts = np.nan_to_num(layer), np.isfinite(layer) * 1.0
        return np.divide(*(gaussian_filter(p, 3, mode="constant", truncate=3) for p in parts))[
            present
        ]

    np.testing.assert_allclose(values["s2_B4_context_3"][present], smoothed(s2.layers["B4"]), 1e-5)
    np.testing.assert_allclose(values["s2_B4_context_30m"], values["s2_B4_context_3"], 5e-3)
    in_power = 10 * np.log10(smoothed(sar.layers["HV"]))
    np.testing.assert_allclose(values["sar_HV_context_3"][present], in_power, 1e-5)


def test_radar_is_quantised_in_decibels():
    sar = radar()
    level = (10 * np.log10(sar.layers["HV"])).astype(np.float32)
    expected = texture(level, limits=tuple(np.quantile(level, [0.01, 0.99])))
    values = computed(plan(sar, texture={"bands": "radar"}))
    np.testing.assert_allclose(values["sar_HV_contrast_5"], expected[3], rtol=1e-5)


def test_saved_grey_limits_ignore_a_distant_cloud():
    clear, cloudy = optical(), optical()
    cloudy.layers["B4"][30:, 30:] = 1.5
    stack = plan(clear, texture={"bands": "R"})
    arrays = {}
    state = unpack(
        json.loads(json.dumps(pack(stack.state, arrays, MODEL_TYPES))), arrays, MODEL_TYPES
    )
    patch = clear.grid.window(0, 0, 20, 20)
    rebound = FeatureStack(state, {"s2": cloudy}, cloudy.grid)
    np.testing.assert_array_equal(rebound.compute(patch)[0], stack.compute(patch)[0])


@pytest.mark.parametrize("options", [EVERYTHING, {"texture": {"components": 0.5}}])
def test_a_stack_survives_pickling_and_storage(options):
    sources = landscape()
    stack = plan(*sources, footprint=plots_at(sources[0].grid, [5], [5], 15), **options)
    expected, arrays = tiled(stack, 90), {}
    state = unpack(
        json.loads(json.dumps(pack(stack.state, arrays, MODEL_TYPES))), arrays, MODEL_TYPES
    )
    for copy in (pickle.loads(pickle.dumps(stack)), FeatureStack(state, stack.sources, stack.grid)):
        np.testing.assert_array_equal(tiled(copy, 90), expected)


def test_components_match_scikit_learn():
    source, options = optical(), {"bands": ["R", "N"], "window": 3}
    textures = plan(source, texture=options).compute(source.grid)[0][10:].reshape(16, -1)
    expected = PCA(0.9).fit_transform(scale(textures.T.astype(float))).T
    stack = plan(source, texture=options | {"components": 0.9})
    found = stack.compute(source.grid)[0][10:].reshape(len(expected), -1)
    assert names(stack)[10] == "s2_PC1_3"
    np.testing.assert_allclose(np.abs(found), np.abs(expected), atol=1e-3)


def test_bands_are_matched_by_name_not_order():
    source = optical()
    stack = plan(source, indices=["NDVI"])
    turned = MemorySource("s2", dict(reversed(source.layers.items())), "optical", source.roles)
    rebound = FeatureStack(stack.state, {"s2": turned}, source.grid)
    np.testing.assert_array_equal(rebound.compute(source.grid)[0], stack.compute(source.grid)[0])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (MemorySource("y", {"1": [[1]], "2": [[1]]}), "needs a source named 'x'"),
        (MemorySource("x", {"1": [[1]]}), "lacks the bands 2"),
        (MemorySource("x", {"1": [[1]], "2": [[1]], "3": [[1]]}), "3 unnamed bands"),
        (MemorySource("x", {"1": [[1]], "2": [[1]]}, "radar"), "was plain"),
        (MemorySource("x", {"1": [[1]], "2": [[1]]}, roles={"N": "2"}), "role N"),
        (MemorySource("x", {"1": [[1]], "2": [[1]]}, pixel=30), "resolution = 10"),
    ],
)
def test_imagery_that_means_something_else_is_refused(other, message):
    stack = plan(MemorySource("x", {"1": [[1]], "2": [[1]]}), context={"pixels": 1})
    with pytest.raises(InputError, match=message):
        FeatureStack(stack.state, {other.name: other}, other.grid)


def test_a_recipe_gets_the_textures_that_the_sources_allow():
    options = {"bands": ["red-edge", "radar"], "measures": "mean"}
    with recording() as journal:
        stack = plan(optical(), texture=options, demands=())
    assert names(stack)[10:] == ["s2_B5_mean_5", "s2_B6_mean_5", "s2_B7_mean_5"]
    assert "radar" in journal.decisions[0] and not journal.warnings
    with pytest.warns(match="radar"):
        plan(optical(), texture=options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"texture": {"bands": "radar"}}, "nothing for radar"),
        ({"texture": {"bands": "B44"}, "demands": ()}, "Did you mean 'B4'"),
        ({"texture": {"window": list(range(3, 61, 2))}}, "limit is 2,000"),
        ({"context": {"metres": 5000}}, "limit of 200"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan(optical(), **options)


def test_grey_limits_are_found_on_a_grid_that_is_mostly_empty():
    values = np.full((900, 900), np.nan)
    with pytest.raises(InputError, match="no pixel with values"):
        plan(MemorySource("x", {"a": values}), texture={"bands": "all"})
    values[:30, :30] = np.random.default_rng(0).random((30, 30))
    stack = plan(MemorySource("x", {"a": values}), texture={"bands": "all", "measures": "mean"})
    assert stack.compute(stack.grid.window(0, 0, 30, 30))[0][1].mean() == pytest.approx(15.5, abs=1)
