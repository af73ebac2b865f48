"""All that prediction needs, and its folder of JSON and plain arrays."""

import hashlib
import io
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import phytomass
from phytomass.core.arrays import Array
from phytomass.core.ground import GroundFrame
from phytomass.core.storage import pack, storable, unpack
from phytomass.errors import InputError
from phytomass.features.state import StackState
from phytomass.models import procedure  # noqa: F401  (it registers every storable part)
from phytomass.models.fitted import FittedModel
from phytomass.validation.applicability import Applicability
from phytomass.validation.intervals import Intervals

FORMAT_VERSION = 1
BANDS = ("estimate", "lower", "upper", "applicable")


@storable
@dataclass(frozen=True)
class ImageryRecord:
    """How the features of a model were made from rasters."""

    stack: StackState
    composite: str
    terrain_correction: bool
    strata_source: str | None


@storable
@dataclass(frozen=True)
class Anchors:
    """Some plots of a table, at which its columns can be held against an image's bands."""

    longitude: Array
    latitude: Array
    values: dict[str, Array]


@storable
@dataclass(frozen=True)
class SavedModel:
    target: str
    unit: str
    recipe: str
    fitted: FittedModel
    intervals: Intervals
    placeless_intervals: Intervals  # calibrated without the distance term
    applicability: Applicability
    training_inputs: str  # a digest of the imagery or table on which the distance term holds
    imagery: ImageryRecord | None
    frame: GroundFrame | None
    anchors: Anchors | None

    def without_location(self) -> "SavedModel":
        """With no distance term and no plot positions, and intervals to match."""
        fitted, intervals = self.fitted.without_location(), self.placeless_intervals
        return replace(self, fitted=fitted, intervals=intervals, frame=None, anchors=None)

    def predict(self, X: pd.DataFrame) -> Array:
        """The `BANDS`, as rows of a float32 array."""
        encoded = self.fitted.encode(X)
        estimate = self.fitted.predict(X, encoded)
        unfamiliarity = self.applicability.unfamiliarity(encoded)
        applicable = (unfamiliarity <= 1) & ~self.fitted.unknown_class(X)
        bounds = self.intervals.around(estimate, unfamiliarity)
        return np.array([estimate, *bounds, applicable], np.float32)

    def save(self, folder: Path) -> None:
        arrays: dict[str, Array] = {}
        layout, buffer = pack(self, arrays), io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, **arrays)
        document = {
            "format_version": FORMAT_VERSION,
            "written_by": f"phytomass {phytomass.__version__}",
            "checksum": _checksum(layout, buffer.getvalue()),
            "model": layout,
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "arrays.npz").write_bytes(buffer.getvalue())
        (folder / "model.json").write_text(json.dumps(document), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "SavedModel":
        if not (folder / "model.json").is_file():
            raise InputError(
                f"{folder} holds no model.json. Give the model/ folder that `phytomass fit` wrote."
            )
        try:
            document = json.loads((folder / "model.json").read_bytes())
            _require_known_format(folder, document["format_version"])
            return _unpacked(document, (folder / "arrays.npz").read_bytes())
        except InputError:
            raise
        except Exception as error:  # damage can surface as any error of JSON, zip or NumPy
            raise InputError(
                f"The model in {folder} is damaged ({type(error).__name__}: {error}). "
                "Restore the whole folder from a copy, or fit the model again."
            ) from error


def _require_known_format(folder: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"The model in {folder} has format version {version}, newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade phytomass."
        )


def _unpacked(document: dict[str, Any], archive: bytes) -> SavedModel:
    if document["checksum"] != _checksum(document["model"], archive):
        raise ValueError("its files do not match their checksum")
    with np.load(io.BytesIO(archive), allow_pickle=False) as arrays:
        model = unpack(document["model"], dict(arrays))
    if not isinstance(model, SavedModel):
        raise ValueError("it holds no model")
    return model


def _checksum(layout: Any, archive: bytes) -> str:
    return hashlib.sha256(json.dumps(layout).encode() + archive).hexdigest()
