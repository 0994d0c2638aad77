"""Read the settings that describe items, and booklets."""

from itertools import pairwise

import numpy as np

from simstudy.fields import Field
from simstudy.model.contract import Model
from simstudy.model.formats import BlockFormat
from simstudy.selection import Items
from simstudy.settings import ListOf
from simstudy.simulate.booklets import Booklets
from simstudy.simulate.values import Listed
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.keys import ITEM_SETTINGS
from simstudy.spec.tables import from_key
from simstudy.spec.values import parse_listed

MOST_BOOKLETS = 1000


def parse_item_settings(model: Model, settings: CellSettings, items: int) -> dict[str, Listed]:
    if "item_type" in model.item_settings and "item_type" not in settings:
        settings = _with_item_types_of_key(model, settings)
    found = {
        key: parse_listed(settings.take(key, default), key, items, ITEM_SETTINGS[key].read)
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


def _with_item_types_of_key(model: Model, settings: CellSettings) -> CellSettings:
    """A key's file may say what type each item is."""
    for name in ("key", "design"):
        if name in model.item_settings and name in settings and (field := settings.take(name)).has("file"):
            stated = from_key(field, lambda key: key.item_types)
            if stated:
                settings = settings.within({"item_type": Field.of({"each": stated}, field.path, field.place)})
    return settings


def _drop_replaced(found: dict[str, Listed], settings: CellSettings, items: int) -> None:
    """A key or a design says how many options each item has, and how they are keyed."""
    for name, replaced in (("key", "keyed"), ("design", "keying")):
        if name in found:
            if replaced in settings:
                settings.take(replaced).fail(f"sets the same thing as {name}. Give only one of them.")
            found.pop(replaced, None)
            stated = np.resize(found.pop("options").entries, items)
            implied = np.resize([np.size(row) for row in found[name].entries], items)
            if "options" in settings and (stated != implied).any():
                settings.take("options").fail(f"does not agree with {name}. Leave it out.")


def parse_booklets(field: Field, items: int) -> Booklets:
    """A number of booklets makes a chain: the items form as many clusters, and each booklet has two neighbours."""
    sizes = None
    if isinstance(field.value, str):
        clusters = np.array_split(np.arange(1, items + 1), field.integer(3, max(3, min(items, MOST_BOOKLETS))))
        lists = [[*cluster.tolist(), *following.tolist()] for cluster, following in pairwise([*clusters, clusters[0]])]
    else:
        given = field.mapping(["items", "sizes"], ["items"]) if isinstance(field.value, dict) else {"items": field}
        selections = ListOf(Items()).read(given["items"])
        lists = [[number + 1 for number in selection.numbers(items)] for selection in selections]
        sizes = given.get("sizes")
    weights = [entry.positive() for entry in sizes.entries()] if sizes else [1.0] * len(lists)
    if len(weights) != len(lists) or len(lists) > MOST_BOOKLETS:
        field.fail(f"must have one size for each booklet, and at most {MOST_BOOKLETS} booklets.")
    shares = tuple(weight / sum(weights) for weight in weights)
    return Booklets(tuple(tuple(sorted(set(booklet))) for booklet in lists), shares)
