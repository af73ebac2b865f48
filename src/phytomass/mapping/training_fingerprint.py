"""Recognise the imagery or the table that a model was fitted on.

A model's spatial term is valid only for those inputs. Saved models hold these fingerprints, so
they are part of the file format: the same input must give the same text in every release. That is
why this module shares no code with the fingerprints of caches, which may change at any time.
"""

import datetime as dt
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import to_json

from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.source import Source

# The keys of a source in format 1, in their order, with the defaults that they had. Any other key
# counts only when it differs from its default, so a new key changes no released fingerprint.
_FORMAT_1_DEFAULTS = {
    "sensor": None,
    "catalogue": None,
    "collection": None,
    "max_cloud": 60.0,
    "dates": None,
    "cloud_mask": True,
    "clear_classes": None,
    "sun_elevation": None,
    "sun_azimuth": None,
    "scale": None,
    "offset": None,
    "nodata": None,
    "crs": None,
    "units": None,
    "platform": None,
}
_COMPOSITING_KEYS = {"composite", "max_gap_days", "terrain_correction"}
_SEPARATOR = "+"  # before the part that format 1 did not have
_MAX_BLOCKS, _BLOCK_BYTES = 256, 2**16


def imagery_fingerprint(
    sources: Mapping[str, Source], settings: Mapping[str, SourceSettings], date: dt.date | None
) -> str:
    """Return a text that is the same for the same imagery, wherever its files are."""
    parts = [
        (
            _reading_keys(settings[name]),
            sorted(compositing_keys(sources[name], settings[name]).items()),
            sorted(file_fingerprint(file) for file in sources[name].files),
        )
        for name in sorted(sources)
    ]
    return _sha256(json.dumps([parts, str(date)]).encode())


def with_referenced_files(fingerprint: str, files: Iterable[str]) -> str:
    """Extend the fingerprint of imagery by the files behind its VRTs, if there are any."""
    contents = sorted(map(file_fingerprint, files))
    return fingerprint + (_SEPARATOR + _sha256(json.dumps(contents).encode()) if contents else "")


def same_inputs(saved: str, current: str) -> bool:
    """Compare two fingerprints. One that was saved in format 1 has only the first part."""
    return saved in (current, current.partition(_SEPARATOR)[0])


def table_fingerprint(predictors: pd.DataFrame) -> str:
    """Return a text that is the same for the same columns and rows."""
    # The text of a categorical type depends on these options, which a user may have changed.
    with pd.option_context("display.width", 80, "display.max_seq_items", 100):
        types = [str(pair) for pair in predictors.dtypes.items()]
    rows = pd.util.hash_pandas_object(predictors).to_numpy()
    header = json.dumps([[types, {"array": "array_0"}]]) + f"{rows.dtype}{rows.shape}"
    return _sha256(header.encode() + rows.tobytes())


def file_fingerprint(file: str | Path) -> str:
    """Hash a file's size and content; above 16 MB, evenly spaced blocks. An address stays as is."""
    if not (path := Path(file)).is_file():
        return str(file)
    size = path.stat().st_size
    blocks = [str(size).encode()]
    with path.open("rb") as stream:
        for start in range(0, size, max(_BLOCK_BYTES, size // _MAX_BLOCKS)):
            stream.seek(start)
            blocks.append(stream.read(_BLOCK_BYTES))
    return _sha256(b"".join(blocks))


def compositing_keys(source: Source, settings: SourceSettings) -> dict[str, Any]:
    """Return the keys that would combine and correct other scenes as this source's are."""
    keys = settings.model_dump(include=_COMPOSITING_KEYS, exclude_defaults=True)
    return keys | ({"terrain_correction": True} if source.corrected else {})


def _reading_keys(settings: SourceSettings) -> str:
    left_out = {"path", "bands", "independent", *_COMPOSITING_KEYS}
    changed = json.loads(settings.model_dump_json(exclude=left_out, exclude_defaults=True))
    return to_json(_FORMAT_1_DEFAULTS | dict(sorted(changed.items()))).decode()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
