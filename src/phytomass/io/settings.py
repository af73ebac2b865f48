"""The options for reading a table."""

import codecs
import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    PlainSerializer,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from phytomass.core.errors import InputError
from phytomass.core.settings import InputPath, OneOrMany, Settings


def _is_frame(value: object) -> bool:
    return hasattr(value, "iloc")  # avoids importing pandas, which is slow


def _keep_frames(value: Any, as_path: ValidatorFunctionWrapHandler) -> Any:
    return value if _is_frame(value) else as_path(value)


def _name_or_hash(value: Any) -> str:
    if not _is_frame(value):
        return str(value)
    content = f"{value.to_csv(index=False)}{getattr(value, 'crs', '')}"
    return f"DataFrame sha256:{hashlib.sha256(content.encode()).hexdigest()}"


# A path, or from Python a DataFrame or GeoDataFrame.
TablePath = Annotated[InputPath, WrapValidator(_keep_frames), PlainSerializer(_name_or_hash)]
Code = str | bool | int | float


Codes = Annotated[list[Code], OneOrMany]


class FileSettings(Settings):
    """How to read a table."""

    path: TablePath
    """A CSV, TSV, Excel, Parquet, SQLite or vector file. From Python, also a (Geo)DataFrame."""
    sheet: str | None = None
    """The sheet of a workbook. Needed only if several sheets have the columns you name."""
    layer: str | None = None
    """The layer of a vector file, or the table of a database. Needed if there are several."""
    encoding: str | None = None
    """The text encoding, if not UTF-8, UTF-16, Windows-1252 or GB18030."""
    missing: Codes = Field(default_factory=list)
    """Codes that mean "not measured", such as -9999. Blank cells and NA always mean that."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only if the numbers are ambiguous, as 1,234 is."""
    accounting: bool = False
    """Whether (0.2) and 0.2- are negative numbers, as accountants write them."""
    date_order: Literal["day-first", "month-first"] | None = None
    """How to read a date such as 03/04/2021. Needed only if all dates are ambiguous."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(codecs.lookup(name or "utf-8").name)
        except (LookupError, ValueError):
            raise InputError(f"'{name}' is not a text encoding. Try one like cp1250.") from None
        return name


def source_name(path: Path | Any) -> str:
    """Return the name of a table for use in messages."""
    return "the DataFrame" if _is_frame(path) else str(path)
