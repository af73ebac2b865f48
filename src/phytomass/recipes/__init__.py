"""The recipes: TOML files that give the default settings of each method."""

import tomllib
from importlib.resources import files
from typing import Any

from phytomass.core.errors import InputError, suggestion


def read_recipe(name: str, study: str = "The study") -> dict[str, Any]:
    recipes = {
        file.name.removesuffix(".toml"): file
        for file in files(__name__).iterdir()
        if file.name.endswith(".toml")
    }
    if name not in recipes:
        raise InputError(
            f"{study}: there is no recipe '{name}'. {suggestion(name, sorted(recipes))}"
        )
    return tomllib.loads(recipes[name].read_text(encoding="utf-8"))
