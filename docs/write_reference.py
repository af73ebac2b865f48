"""Write docs/study-file.md from the study's schema: python docs/write_reference.py"""

import json
from pathlib import Path

from phytomass.workflow.study import Study

PAGE = Path(__file__).with_name("study-file.md")
INTRODUCTION = """<!-- Written by docs/write_reference.py from the docstrings of the settings. -->
# The study file

A study is a TOML file, saved as UTF-8. Paths are relative to that file. An unknown key is an error.
A [recipe](recipes.md) is a set of defaults for `[features]`, `[selection]`, `[model]`, `[tuning]`
and `[validation]`, and a study can override each of its keys. The defaults below apply when the
recipe does not set the key. The [glossary](glossary.md) explains the statistical terms.
"""
WORDS = {"string": "text", "boolean": "true or false", "object": "table"}
LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def describe_type(schema):
    if "anyOf" in schema:
        options = (
            describe_type(option) for option in schema["anyOf"] if option.get("type") != "null"
        )
        return ", or ".join(dict.fromkeys(options))
    if "enum" in schema or "const" in schema:
        return ", ".join(
            f"`{json.dumps(value)}`" for value in schema.get("enum") or [schema["const"]]
        )
    if "$ref" in schema:
        return "table"
    if schema.get("type") == "array":
        return f"list of {describe_type(schema.get('items') or schema['prefixItems'][0])}"
    word = schema.get("format") or WORDS.get(schema.get("type"), schema.get("type", "value"))
    return " ".join(
        [word, *(f"{sign} {schema[key]:,.10g}" for key, sign in LIMITS.items() if key in schema)]
    )


def inner_table(schema, title):
    """Return the definition and title of the nested table that a key holds, or None."""
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2], title
    inner = [(option, title) for option in schema.get("anyOf", ())]
    inner += [(schema.get("items"), title), (schema.get("additionalProperties"), f"{title}.NAME")]
    found = (inner_table(*each) for each in inner if isinstance(each[0], dict))
    return next(filter(None, found), None)


def section(schema, title, definitions):
    yield f"\n## `[{title}]`\n" if title else "\n## Top level\n"
    yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
    tables = []
    for key, field in schema["properties"].items():
        if table := inner_table(field, f"{title}.{key}".lstrip(".")):
            tables.append(table)
        if "description" in field:
            default = (
                f"`{json.dumps(field['default'])}`"
                if field.get("default") not in (None, [])
                else ""
            )
            default = "required" if key in schema.get("required", ()) else default
            meaning = " ".join(field["description"].split()).replace("|", r"\|")
            yield f"| `{key}` | {describe_type(field)} | {default} | {meaning} |"
    for name, inner_title in tables:
        if inner_title != "plots.join":  # it repeats the keys of [plots]
            yield from section(definitions[name], inner_title, definitions)


def reference():
    schema = Study.model_json_schema()
    return INTRODUCTION + "\n".join(section(schema, "", schema["$defs"])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
