"""The base of every group of options. Each package declares its own; a study gathers them."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    model_validator,
)

from phytomass.core.errors import InputError, suggestion


class Settings(BaseModel):
    """Frozen options. The docstring under each field is its entry in the reference."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = cls.model_fields
        if isinstance(given, dict) and (unknown := [key for key in given if key not in known]):
            raise InputError(
                " ".join(f"Unknown key '{key}'. {suggestion(str(key), known)}" for key in unknown)
            )
        return given


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | int | float) else given


# A single value stands for a list of one.
OneOrMany = BeforeValidator(_listed)


def _anchored(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


# Relative to the `folder` in the validation context, or else to the working directory.
InputPath = Annotated[Path, AfterValidator(_anchored)]
