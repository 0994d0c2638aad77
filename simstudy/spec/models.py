"""The model that a spec names: built in, a user's own, or several in one test."""

from collections.abc import Iterator

import numpy as np

from simstudy.fields import Field
from simstudy.files.layout import MOST_ITEMS
from simstudy.model import MODELS
from simstudy.model.contract import Model
from simstudy.model.mixed import Mixed
from simstudy.model.scaling_constant import SCALING_KEY
from simstudy.plugins.code import Code, names_code
from simstudy.plugins.model_file import SpecRules, read_model
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.keys import GENERAL_KEYS, Keys, built_in_settings
from simstudy.spec.structure import has_structure
from simstudy.spec.values import parse_value
from simstudy.streams import stream


def named_model(field: Field) -> Model:
    if not names_code(field):
        return MODELS[field.choice(MODELS)]()
    reserved = frozenset(key.lower() for key in (*GENERAL_KEYS, *built_in_settings()) if key != SCALING_KEY)
    return read_model(Code.read(field), SpecRules(reserved, parse_value))


def with_structure(model: Model, settings: CellSettings) -> Model:
    """Under `conditions`, a correlation is a true value rather than a setting of the model."""
    moments = model.distribution().stated_names
    given = (key for key in model.settings if key in settings and key not in moments)
    return model.with_settings({key: model.settings[key].read(settings.take(key)) for key in given})


def is_mix(field: Field) -> bool:
    return field.has("each") or field.has("mix")


def parse_mix(field: Field, shared: CellSettings) -> tuple[Mixed, list[CellSettings]]:
    """Read `{each: [...]}` or `{mix: [...]}`, and return each member's settings too. Its own come first."""
    way = "each" if field.has("each") else "mix"
    given = field.mapping([way, "counts"], ["counts"] if way == "mix" else [])
    entries = given[way].entries()
    counts = [entry.integer(1, MOST_ITEMS) for entry in given["counts"].entries()] if "counts" in given else []
    if "counts" in given and (len(counts) != len(entries) or sum(counts) > MOST_ITEMS):
        given["counts"].refuse(f"{len(entries)} counts that add up to J")
    distinct = {str(entry).lower(): entry for entry in entries}
    pattern = np.repeat([list(distinct).index(str(entry).lower()) for entry in entries], counts or 1)
    if way == "mix":  # Once and for all, since a fit must know each item's model.
        pattern = stream("mixed models", 0, "order").permutation(pattern)
    members, settings = [], []
    for entry in distinct.values():
        name = entry.get("model") if isinstance(entry.value, dict) else entry
        model = named_model(name)
        keys = Keys(model.defaults())
        written = {"model": name} if name is entry else entry.named()
        settings.append(shared.within({keys.require(key, value): value for key, value in written.items()}))
        members.append(with_structure(model, settings[-1]))
        if has_structure(members[-1]):
            name.fail(
                "is part of a mixed test, whose models cannot go with a structure. Use local_dependence to draw its "
                "data, and give the structure to the fit as a whole."
            )
        if len(members[-1].traits) > 1 or not model.defaults():
            name.fail(f"cannot mix {model.name} with other models. Only item models of one trait mix.")
    return Mixed(tuple(members), tuple(pattern.tolist())), settings


def users_parameters(field: Field) -> Iterator[str]:
    """Yield the parameters of each user's model within `field`, before its cells are known."""
    for name in _model_names(field, False):
        if names_code(name):
            yield from named_model(name).defaults()


def _model_names(field: Field, inside: bool) -> Iterator[Field]:
    if isinstance(field.value, str):
        if inside:
            yield field
    elif isinstance(field.value, list):
        yield from (name for entry in field.value for name in _model_names(entry, inside))
    else:
        for key, entry in field.value.items():
            if key.lower() != "step":
                yield from _model_names(entry, inside or key.lower() == "model")
