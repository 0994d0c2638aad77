"""Read which traits items measure, where testlets or a fit's own design say so."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.model.contract import Model
from simstudy.model.formats import BlockFormat
from simstudy.model.items import Item
from simstudy.model.testlets import MOST_TESTLETS, NO_STRUCTURE, Structured, TestletItems
from simstudy.settings import FREE, MAPPING, NUMBER, Deferred, any_of, setting
from simstudy.simulate.generator import Section
from simstudy.simulate.values import Listed
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.keys import ITEM_SETTINGS
from simstudy.spec.values import parse_listed

LARGEST_LABEL = 10**6
ARRAY = {"type": "array"}


def has_structure(model: Model) -> bool:
    return isinstance(model, Structured) and model.structure != NO_STRUCTURE


def read_testlets(field: Field, items: int) -> tuple[int, ...]:
    """Return each item's testlet, or 0 for none."""
    if isinstance(field.value, str):
        return tuple((1 + np.arange(items) // field.integer(1, LARGEST_LABEL)).tolist())
    return _for_each_item(field, "testlet", items, lambda entry: entry.integer(0, LARGEST_LABEL))


def on_testlets(model: Model, field: Field, items: int) -> Model:
    """Return a model that has a structure, on the testlets that `field` gives."""
    assert isinstance(model, Structured)
    if len(replace(model, testlets=()).traits) > 1:
        field.fail(f"cannot go with several traits, since the {model.structure} structure has one general trait.")
    model = model.with_testlets(read_testlets(field, items))
    if not 0 < max(model.testlets) <= MOST_TESTLETS:
        field.fail(f"gives {max(model.testlets)} testlets, but a structure needs from 1 to {MOST_TESTLETS}.")
    return model


def with_true_structure(model: Model, section: Section, settings: CellSettings, items: int) -> tuple[Model, Section]:
    """Put a generating model on its testlets. A list of fewer SDs than items has one for each testlet in turn."""
    if not has_structure(model):
        return model, section
    for key in ("local_dependence", "design", "item_type"):
        if key in settings:
            settings.take(key).fail(f"cannot go with the structure {model.setting('structure')}. Leave one out.")
    model = on_testlets(model, settings.value("testlets"), items)
    assert isinstance(model, Structured)
    sds = section.parameters.get(TestletItems.name)
    if not isinstance(sds, Listed) or len(sds.entries) in (1, items):
        return model, section
    if sds.shuffled or len(sds.entries) > max(model.testlets):
        sds.origin.refuse(f"an SD for each of the {max(model.testlets)} testlets, as in {{each: [0.5, 1]}}")
    of_items = tuple(sds.entries[(label - 1) % len(sds.entries)] if label else 0.0 for label in model.testlets)
    return model, replace(section, parameters=section.parameters | {TestletItems.name: replace(sds, entries=of_items)})


@dataclass(frozen=True)
class FitTraits:
    """The keys by which a fit departs from the data's traits. They are read once the items are known."""

    design: Any = setting(
        None,
        Deferred(any_of(ARRAY, MAPPING)),
        "Each item's traits in this fit, as in `[1, 1, [1, 2], 2]`, or in any way that the condition `design` takes.",
        default_text="as the data",
    )
    testlets: Field | None = setting(
        None,
        Deferred(any_of(NUMBER, ARRAY, MAPPING)),
        "For a `structure`: the number of consecutive items in a testlet, or each item's testlet, with 0 for none.",
        default_text="as the data",
    )

    def inheriting(self, model: Model, settings: CellSettings) -> "FitTraits":
        """In a study, a structure is on the cell's testlets unless the fit has its own."""
        return (
            replace(self, testlets=settings.value("testlets")) if has_structure(model) and not self.testlets else self
        )

    def resolved(self, model: Model, items: tuple[Item, ...]) -> tuple["FitTraits", Model]:
        """Return these keys with the design read, and the model for the items. That holds the testlets."""
        if self.testlets:
            if not has_structure(model):
                self.testlets.fail("needs a structure. Add structure: testlet or structure: bifactor.")
            model = on_testlets(model, self.testlets, len(items))
            if "correlation" in model.settings and model.setting("correlation") not in (FREE, 0):
                self.testlets.fail("have uncorrelated traits. Leave the correlation out.")
        elif isinstance(model, Structured) and has_structure(model) and not model.testlets:
            raise InputError(f"the {model.structure} structure needs testlets: their size, or each item's testlet.")
        design = _read_design(self.design, model, items) if isinstance(self.design, Field) else self.design
        resolved = FitTraits(design)
        return resolved, model.for_items(resolved.applied(items))

    def applied(self, items: tuple[Item, ...]) -> tuple[Item, ...]:
        if self.design is None:
            return items
        return tuple(item._replace(traits=traits) for item, traits in zip(items, self.design, strict=True))


def without_replaced_traits(model: Model, given: Mapping[str, Field]) -> Model:
    """Drop the generating model's traits where the keys that are `given` in a fit state others."""
    if not given.keys() & {"design", "structure", "traits"}:
        return model
    if isinstance(model, Structured):
        model = replace(model, structure=NO_STRUCTURE, testlets=())
    restated = "design" in given or ("structure" in given and given["structure"].text().lower() != NO_STRUCTURE)
    return model.with_settings({"traits": None}) if restated and "traits" in model.settings else model


def _read_design(field: Field, model: Model, items: tuple[Item, ...]) -> tuple[tuple[int, ...], ...]:
    if "design" not in model.item_settings:
        field.fail(f"does not apply to {model.name}, whose items all measure the same traits. Leave it out.")
    if has_structure(model):
        field.fail("cannot go with a structure, which gives the items their traits. Leave one out.")
    design = _for_each_item(field, "design", len(items), ITEM_SETTINGS["design"].read)
    for number, (item, traits) in enumerate(zip(items, design, strict=True), 1):
        if isinstance(item.format, BlockFormat) and len(traits) != len(item.traits):
            field.fail(f"gives item {number} {len(traits)} traits, but it has {len(item.traits)} statements.")
    return design


def _for_each_item(field: Field, name: str, items: int, read: Any) -> tuple[Any, ...]:
    """A bare list must be complete, while one under `each` is recycled."""
    if isinstance(field.value, list):
        if len(field.value) != items:
            field.fail(f"has {len(field.value)} entries, but there are {items} items. Give one for each.")
        return tuple(map(read, field.value))
    listed = parse_listed(field, name, items, read)
    if listed.shuffled:
        field.refuse(f"each item's {name} in order, as in {{each: [1, 1, 2, 2]}}")
    return tuple(listed.entries[number % len(listed.entries)] for number in range(items))
