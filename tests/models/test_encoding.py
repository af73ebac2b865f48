import numpy as np
import pandas as pd
import pytest

from phytomass.core.errors import InputError
from phytomass.models.encoding import Encoding

TRAINING = pd.DataFrame({"band": [1.0, 2, 9, np.nan], "cover": [10, 20, 30, 30]})


def test_gaps_get_the_training_median_whatever_the_batch_holds():
    encoded = Encoding.fit(TRAINING[["band"]]).encode(pd.DataFrame({"band": [np.nan, np.inf, 50]}))
    assert encoded.ravel().tolist() == [2, 2, 50]


@pytest.mark.parametrize("dtype", ["float32", "int64", "str", "category"])
def test_classes_are_encoded_alike_from_any_type(dtype):
    encoding = Encoding.fit(TRAINING, categorical=["cover"])
    assert np.array_equal(
        encoding.encode(TRAINING.astype({"cover": dtype})), encoding.encode(TRAINING)
    )


def test_an_unseen_class_is_flagged_and_a_gap_is_not():
    encoding = Encoding.fit(TRAINING[["cover"]], categorical=["cover"])
    tile = pd.DataFrame({"cover": [30, 40, np.nan]})
    assert encoding.unknown_class(tile).tolist() == [False, True, False]
    assert encoding.encode(tile).tolist() == [[1, 0, 0], [0, 0, 0], [0.5, 0.25, 0.25]]
    assert not encoding.unknown_class(tile[2:]).any()


def test_missing_and_textual_columns_are_refused():
    encoding = Encoding.fit(TRAINING)
    with pytest.raises(InputError, match="needs the predictors band"):
        encoding.encode(TRAINING[["cover"]])
    with pytest.raises(InputError, match="'band', but that column now holds text"):
        encoding.encode(TRAINING.assign(band="n/a"))
