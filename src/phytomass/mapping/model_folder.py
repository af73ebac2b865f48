"""Write and read `model/`, which holds one JSON file and one archive of plain arrays."""

import hashlib
import io
import json
from pathlib import Path
from typing import Any

import numpy as np

import phytomass
from phytomass.core.arrays import Array
from phytomass.core.errors import InputError
from phytomass.core.storage import pack, unpack
from phytomass.io.outputs import MODEL_FILE
from phytomass.mapping.format_upgrades import FORMAT_VERSION, upgrade
from phytomass.mapping.model_format import MODEL_TYPES
from phytomass.mapping.saved_model import SavedModel


def write_model(model: SavedModel, folder: Path) -> None:
    arrays: dict[str, Array] = {}
    layout, buffer = pack(model, arrays, MODEL_TYPES), io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    document = {
        "format_version": FORMAT_VERSION,
        "written_by": f"phytomass {phytomass.__version__}",
        "checksum": _checksum(layout, buffer.getvalue()),
        "model": layout,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "arrays.npz").write_bytes(buffer.getvalue())
    (folder / MODEL_FILE).write_text(json.dumps(document), encoding="utf-8")


def read_model(folder: Path) -> SavedModel:
    """Read a model of the current format or of any earlier one."""
    if not (folder / MODEL_FILE).is_file():
        raise InputError(
            f"{folder} holds no model.json. Give the model/ folder that `phytomass fit` wrote."
        )
    try:
        document = json.loads((folder / MODEL_FILE).read_bytes())
        _require_known_format(folder, document["format_version"])
        return _build_model(document, (folder / "arrays.npz").read_bytes())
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
            f"The model in {folder} has format version {version}, but this release reads only "
            f"versions up to {FORMAT_VERSION}. Upgrade phytomass."
        )


def _build_model(document: dict[str, Any], archive: bytes) -> SavedModel:
    if document["checksum"] != _checksum(document["model"], archive):
        raise ValueError("its files do not match their checksum")
    upgrade(document["model"], document["format_version"])
    with np.load(io.BytesIO(archive), allow_pickle=False) as arrays:
        model = unpack(document["model"], dict(arrays), MODEL_TYPES)
    if not isinstance(model, SavedModel):
        raise ValueError("it holds no model")
    return model


def _checksum(layout: Any, archive: bytes) -> str:
    return hashlib.sha256(json.dumps(layout).encode() + archive).hexdigest()
