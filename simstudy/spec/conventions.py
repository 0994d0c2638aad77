"""Settings that would mean another parameter here than in the notation that they come from."""

from collections.abc import Mapping

from simstudy.fields import Field

SCALING_CONSTANT = (
    "looks like the scaling constant of the normal metric. The models here have none: multiply the slopes a by it, "
    "and leave D out. The intercept is d, in lower case."
)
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


def check_capitals(given: Mapping[str, Field]) -> None:
    """Keys may be in any letter case, but a capital D or G with a plain number is seldom a parameter."""
    for key, field in given.items():
        capital = key.upper()
        written = field.path.endswith(f".{capital}") or f".{capital}.levels." in field.path
        if key not in ("d", *_OFTEN_COUNTS) or not written:
            continue
        values = [entry.plain() for entry in field.entries()] if not isinstance(field.value, dict) else []
        if key == "d" and values and all(isinstance(value, int | float) for value in values):
            field.fail(SCALING_CONSTANT)
        if key != "d" and values and all(isinstance(value, int) and value > 1 for value in values):
            field.fail(
                f"may be a number of {_OFTEN_COUNTS[key]}, or the parameter {key}. Write {key} in lower case for the "
                "parameter; `simstudy models` lists the settings."
            )


def way_out_of_unused(field: Field) -> str:
    """Return what to do about a setting that no model takes."""
    if field.path.endswith(".D"):
        return f"It {SCALING_CONSTANT}"
    keys = field.path.lower().split(".")
    other = next((_OTHER_WAYS[key] for key in keys if key in _OTHER_WAYS), None)
    return other or "Remove it; `simstudy models` lists what each takes."
