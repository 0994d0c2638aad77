"""Settings that would mean another parameter here than in the notation that they come from."""

import re
from collections.abc import Mapping

from simstudy.fields import Field
from simstudy.model.scaling_constant import SCALING_KEY

_OFTEN_COUNTS = {"a": "attempts or options", "b": "booklets or replications", "c": "categories", "g": "groups"}
_OTHER_WAYS = {
    "c": "The guessing parameter of 3pl is g.",
    "guessing": "The guessing parameter of 3pl is g.",
    "categories": "The number of an item's categories is options.",
    "thresholds": "The thresholds of grm and gpcm are b.",
    "alpha": "A slope is a.",
    "lambda": "A slope is a.",
    "delta": "A difficulty is b.",
}


def meaning_of_capital_d(field: Field) -> str:
    """D is the scaling constant, unless it has values for the items, as only the intercept d can."""
    return "d" if re.search(r"\b(dist|each|mix|file|grid):", str(field), re.IGNORECASE) else SCALING_KEY


def check_capitals(given: Mapping[str, Field]) -> None:
    """Keys may be in any letter case, but a capital C or G with a whole number is seldom a parameter."""
    for key, field in given.items():
        capital = key.upper()
        written = field.path.endswith(f".{capital}") or f".{capital}.levels." in field.path
        if key not in _OFTEN_COUNTS or not written:
            continue
        values = [entry.plain() for entry in field.entries()] if not isinstance(field.value, dict) else []
        if values and all(isinstance(value, int) and value > 1 for value in values):
            field.fail(
                f"may be a number of {_OFTEN_COUNTS[key]}, or the parameter {key}. Write {key} in lower case for the "
                "parameter; `simstudy models` lists the settings."
            )


def way_out_of_unused(field: Field) -> str:
    """Return what to do about a setting that no model takes."""
    if field.path.endswith(".D"):
        return "Without a scaling constant, slopes are in logits: multiply them by it, and leave D out."
    keys = field.path.lower().split(".")
    other = next((_OTHER_WAYS[key] for key in keys if key in _OTHER_WAYS), None)
    return other or "Remove it; `simstudy models` lists what each takes."
