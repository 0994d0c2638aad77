"""Read the settings that describe items, and booklets."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from simstudy.fields import Field
from simstudy.files.layout import MOST_CATEGORIES
from simstudy.model.contract import Model
from simstudy.model.formats import (
    ITEM_TYPES,
    MOST_SELECTABLE,
    BlockFormat,
)
from simstudy.model.loadings import MOST_TRAITS
from simstudy.simulate.booklets import Booklets
from simstudy.simulate.values import Listed
from simstudy.spec.settings import Settings
from simstudy.spec.tables import from_key
from simstudy.spec.values import parse_listed

MOST_BOOKLETS = 1000


def _key(field: Field) -> int | tuple[int, ...]:
    """One option's number or letter, or a 0 or 1 for each option. 10 and 11 are options."""
    entries = field.entries()
    if len(entries) > 1:
        return tuple(entry.integer(0, 1) for entry in entries[: MOST_SELECTABLE + 1])
    text = entries[0].text()
    if re.fullmatch(rf"0[01]|[01]{{3,{MOST_SELECTABLE}}}", text):
        return tuple(map(int, text))
    return ord(text.upper()) - 64 if re.fullmatch("[A-Za-z]", text) else entries[0].integer(1, MOST_CATEGORIES)


def _design(field: Field) -> tuple[int, ...]:
    traits = tuple(entry.integer(-MOST_TRAITS, MOST_TRAITS) for entry in field.entries())
    if 0 in traits or len(set(map(abs, traits))) < len(traits):
        field.refuse("different traits, numbered from 1, and negative where keyed in reverse")
    return traits


ITEM_SETTINGS: dict[str, Callable[[Field], Any]] = {
    "options": lambda field: field.integer(2, MOST_CATEGORIES),
    "attempts": lambda field: field.integer(1, MOST_CATEGORIES),
    "item_type": lambda field: field.choice(ITEM_TYPES),
    "keyed": lambda field: field.integer(1, MOST_SELECTABLE),
    "key": _key,
    "design": _design,
    "keying": lambda field: field.choice(["same", "mixed"]),
    "categories": lambda field: field.integer(2, 20),
}


def parse_item_settings(model: Model, settings: Settings, items: int) -> dict[str, Listed]:
    for key in ("key", "design") if "item_type" in model.item_settings and "item_type" not in settings else ():
        if key in model.item_settings and key in settings and (field := settings.take(key)).has("file"):
            stated = from_key(field, lambda own: own.item_types)
            settings = settings.within(
                {"item_type": Field.of({"each": stated}, field.path, field.place)} if stated else {}
            )
    found = {
        key: parse_listed(settings.take(key, default), key, items, ITEM_SETTINGS[key])
        for key, default in model.item_settings.items()
        if key in settings or default is not None
    }
    if isinstance(model.format, BlockFormat):
        kinds = model.format.variants
        if not set(found["item_type"].entries) <= set(kinds):
            found["item_type"].origin.refuse(f"{', '.join(kinds)} for {model.name}")
        _drop_replaced(found, settings, items)
        if "graded" not in found["item_type"].entries and "categories" in found:
            del found["categories"]
            settings.forget("categories")
    # A limit on attempts that no item reaches must give the same data as none.
    if "attempts" in found and np.min(found["attempts"].entries) >= np.max(found["options"].entries) - 1:
        del found["attempts"]
    return found


def _drop_replaced(found: dict[str, Listed], settings: Settings, items: int) -> None:
    """A key or a design says how many options each item has, and how they are keyed."""
    for name, replaced in (("key", "keyed"), ("design", "keying")):
        if name in found:
            if replaced in settings:
                settings.take(replaced).fail(f"sets the same thing as {name}. Give only one of them.")
            found.pop(replaced, None)
            stated = np.resize(found.pop("options").entries, items)
            if (
                "options" in settings
                and (stated != np.resize([np.size(row) for row in found[name].entries], items)).any()
            ):
                settings.take("options").fail(f"does not agree with {name}. Leave it out.")


def parse_booklets(field: Field, items: int) -> Booklets:
    """A number of booklets makes a chain: the items form as many clusters, and each booklet has two neighbours."""
    sizes = None
    if isinstance(field.value, str):
        clusters = np.array_split(np.arange(1, items + 1), field.integer(3, max(3, min(items, MOST_BOOKLETS))))
        lists = [np.r_[own, clusters[(number + 1) % len(clusters)]].tolist() for number, own in enumerate(clusters)]
    else:
        given = field.mapping(["items", "sizes"], ["items"]) if isinstance(field.value, dict) else {"items": field}
        lists = [[item for entry in own.entries() for item in _run(entry, items)] for own in given["items"].entries()]
        sizes = given.get("sizes")
    weights = [entry.positive() for entry in sizes.entries()] if sizes else [1.0] * len(lists)
    if len(weights) != len(lists) or len(lists) > MOST_BOOKLETS:
        field.fail(f"must have one size for each booklet, and at most {MOST_BOOKLETS} booklets.")
    if unused := set(range(1, items + 1)).difference(*lists):
        field.fail(f"gives item {min(unused)} to nobody. Add it to a booklet.")
    return Booklets(tuple(tuple(sorted(set(own))) for own in lists), tuple(own / sum(weights) for own in weights))


def _run(field: Field, items: int) -> range:
    ends = [field.holding(end).integer(1, items) for end in field.text().split("-", 1)]
    return range(min(ends), max(ends) + 1)
