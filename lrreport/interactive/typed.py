"""The source of keywords.py, from the plan's schema. `python -m lrreport.interactive.typed` writes it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from lrreport.plan import schema

# The keys of a plan that the functions take by name, besides those of their analysis.
OF_THE_PLAN = ("title", "allocation", "allocation_strata")
OWN_TO_A_MODEL = ("family", "formula", "parent", "restrict")
_HEAD = '''"""The keywords of `fit` and `compare`, for editors and type checkers. `typed.py` writes this file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

# fmt: off
# ruff: noqa: E501
'''
OF_A_RUN = {
    "out": "str | Path | None",
    "formats": "str | Sequence[str]",
    "jobs": "int | None",
    "scheduler": "str | None",
    "quarto": "str | Path | None",
}


def _kinds(kind: Any) -> Iterator[str]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        yield from _kinds(arguments[0])
    elif origin in (Union, UnionType):
        yield from (name for each in arguments for name in _kinds(each))
    elif origin is Literal:
        yield f"Literal[{', '.join(json.dumps(each) if isinstance(each, str) else repr(each) for each in arguments)}]"
    elif origin is tuple:
        yield from (one := _written(arguments[0]), f"Sequence[{one}]")
    elif origin is dict or (isinstance(kind, type) and issubclass(kind, BaseModel)):
        yield "Mapping[str, Any]"
    else:  # formulas and expressions are given as text
        yield "None" if kind is NoneType else kind.__name__ if kind in (bool, int, float) else "str"


def _written(kind: Any) -> str:
    return " | ".join(dict.fromkeys(_kinds(kind)))


def _keys(section: type[BaseModel], without: Iterable[str] = ()) -> dict[str, str]:
    return {key: _written(field.annotation) for key, field in section.model_fields.items() if key not in without}


def source() -> str:
    shared = {key: _keys(schema.Plan)[key] for key in OF_THE_PLAN} | OF_A_RUN
    shared |= _keys(schema.Settings) | _keys(schema.Data, ["file"]) | _keys(schema.Model, OWN_TO_A_MODEL)
    compared = _keys(schema.Comparison, [*shared, "models", "data"])
    shared["parameters"] = "Sequence[str] | Mapping[str, Any]"
    compared["cross_validation"] = "bool | Mapping[str, Any] | None"
    classes = {
        "Keys(TypedDict, total=False)": shared,
        "FitKeys(Keys, total=False)": _keys(schema.TermTable, [*shared, "model", "data"]),
        "CompareKeys(Keys, total=False)": compared,
    }
    bodies = (
        [f"\nclass {name}:", *(f"    {key}: {kind}" for key, kind in keys.items())] for name, keys in classes.items()
    )
    return _HEAD + "\n\n".join("\n".join(lines) for lines in bodies) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("keywords.py").write_text(source(), encoding="utf-8", newline="\n")
