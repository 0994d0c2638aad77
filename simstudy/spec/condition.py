"""One cell's settings, resolved to everything that decides its data."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import Ints
from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.files.data import MOST_RESPONSES
from simstudy.model import DESCRIBERS
from simstudy.model.bound import item_models
from simstudy.model.contract import Model
from simstudy.model.formats import MTF, NOMINAL, ORDERED, SELECTIONS
from simstudy.model.items import Item
from simstudy.plugins.code import digests
from simstudy.plugins.model_file import check_users_models
from simstudy.plugins.used import condition_codes
from simstudy.simulate.generator import Condition, Section
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.covariates import parse_covariates
from simstudy.spec.groups import parse_groups
from simstudy.spec.items import parse_booklets, parse_item_settings
from simstudy.spec.keys import GENERAL_KEYS
from simstudy.spec.models import is_mix, named_model, parse_mix, with_structure
from simstudy.spec.parameter_draws import parse_parameter_draws
from simstudy.spec.structure import with_true_structure
from simstudy.spec.tables import table_name, table_rows
from simstudy.spec.traits import parse_traits, trait_fields
from simstudy.spec.values import parse_value
from simstudy.spec.violations import parse_violations
from simstudy.spec.whole_table import check_column, check_origin, with_table

MOST_TEST_CATEGORIES = 10_000_000
MOST_SPARSE_RESPONSES = 20_000_000
PERSONS, ITEMS = GENERAL_KEYS["N"], GENERAL_KEYS["J"]


def resolve_condition(settings: CellSettings, seed: int, truth: str) -> Condition:
    name, spread = settings.take("model"), None
    if is_mix(name):
        model, sections, items = _mixed_sections(name, settings)
    else:
        model = with_structure(named_model(name), settings)
        if not model.defaults():
            name.fail(f"is {model.name}, which only scores data. Put it under fit.")
        settings = with_table(settings, model)
        spread = _parse_spread(model, settings)
        describer = spread[0] if spread else model
        fields = _parameter_fields(model, settings)
        keys = {k: settings.take(k) for k in ("key", "design") if k in settings and k in describer.item_settings}
        items = ITEMS.read(settings.take("J", _rows_in_tables(fields | keys)))
        section = _section(describer, settings, fields, items)
        if (design := section.item_settings.get("design")) and "traits" not in settings:
            model = model.with_settings({"traits": int(max(np.abs(row).max() for row in design.entries))})
        elif not design and "traits" in model.settings and model.with_settings({"traits": None}).traits == model.traits:
            model = model.with_settings({"traits": None})  # The default written out draws the same data.
        model, section = with_true_structure(model, section, settings, items)
        sections = (section,)

    def alone(of_group: CellSettings, persons: int) -> Condition:
        return Condition(
            model,
            persons,
            items,
            sections,
            parse_traits(model, of_group, persons),
            seed,
            truth,
            parse_booklets(of_group.take("booklets"), items) if "booklets" in of_group else None,
            spread,
            covariates=parse_covariates(model, of_group, settings, persons),
            items_per_person=_items_per_person(of_group, items),
            **parse_violations(model, of_group, items),
        )

    if "groups" in settings:
        groups = parse_groups(settings, model, items, alone)
        condition = groups[0].condition.with_groups(groups)
    else:
        persons = settings.take("N", _rows_in_tables(trait_fields(model, settings)))
        condition = alone(settings, PERSONS.read(persons))
    if unused := [number for number, given in enumerate(zip(*condition.forms, strict=True), 1) if not any(given)]:
        key, part = ("groups", "form") if condition.groups else ("booklets", "booklet")
        settings.take(key).fail(f"gives item {unused[0]} to nobody. Add it to a {part}.")
    condition = replace(condition, sources=digests(condition_codes(condition)))
    _check_by_drawing(condition, settings)
    if not condition.groups and condition.persons * items > MOST_RESPONSES:
        check_size(persons, Field(str(items)), condition.cells_a_person)
    return replace(condition, parameter_draws=parse_parameter_draws(settings, condition))


def check_size(persons: Field, items: Field, cells_a_person: int | None = None) -> None:
    """N x J may pass its limit if persons are given few of the items."""
    count, length = PERSONS.read(persons), ITEMS.read(items)
    if count * length > MOST_RESPONSES and count * (cells_a_person or length) > MOST_SPARSE_RESPONSES:
        persons.fail(f"is {count} with J = {items}, but N x J may be at most {MOST_RESPONSES:,}.")


def _items_per_person(settings: CellSettings, items: int) -> int:
    """Return 0 for all of the items, so that it draws the same data as no such setting."""
    count = settings.take("items_per_person", items).integer(1, items)
    return 0 if count == items else count


def _section(describer: Model, settings: CellSettings, fields: dict[str, Field], items: int) -> Section:
    item_settings = parse_item_settings(describer, settings, items)
    return Section(item_settings, {name: parse_value(field, name, items) for name, field in fields.items()})


def _mixed_sections(name: Field, settings: CellSettings) -> tuple[Model, tuple[Section, ...], int]:
    model, each = parse_mix(name, settings)
    settings = with_table(settings, model)
    items = ITEMS.read(settings.take("J", len(model.pattern) if name.has("counts") else None))
    if items < len(model.pattern) or (name.has("counts") and items != len(model.pattern)):
        name.fail(f"lists the models of {len(model.pattern)} items, but J is {items}. Make them agree.")
    sections = []
    for (member, numbers), of_member in zip(model.sections(items), each, strict=True):
        if "design" in of_member:
            of_member.take("design").fail("does not apply to mixed models, which share one trait.")
        names = (*member.item_settings, *member.defaults(), *member.alternatives, *member.alternatives.values())
        shared = (key for key in names if key in settings and key not in of_member.given)
        narrowed = of_member.within({key: _narrowed(settings.take(key), key, numbers, items) for key in shared})
        sections.append(_section(member, narrowed, _parameter_fields(member, narrowed), len(numbers)))
        of_member.refuse_unread(member.name)
    return (model if len(sections) > 1 else model.members[0]), tuple(sections), items


def _narrowed(field: Field, name: str, numbers: Ints, items: int) -> Field:
    """Keep, of a value for each item of the test, those of one section."""
    if field.has("file"):
        entries = [replace(field, value=Field.of(row, field.path).value) for row in table_rows(field, name, False)]
        if len(entries) != items:
            field.fail(f"has {len(entries)} rows in {table_name(field)}, but {items} are needed. Make them agree.")
    elif field.has("each") and not field.has("counts"):
        entries = field.mapping(["each"])["each"].entries()
    else:
        return field
    return field.holding({"each": field.holding([entries[number % len(entries)] for number in numbers])})


def _parse_spread(model: Model, settings: CellSettings) -> tuple[Model, str] | None:
    """A model of scores generates multiple responses if `item_type` names one of their formats."""
    of_scores = model.counts_categories and model.format in (ORDERED, NOMINAL) and len(model.traits) == 1
    if (
        of_scores
        and "item_type" in settings
        and any(kind.name in str(settings.peek("item_type")).lower() for kind in SELECTIONS)
    ):
        return DESCRIBERS[MTF], settings.value("spread")
    return None


def _parameter_fields(model: Model, settings: CellSettings) -> dict[str, Field]:
    fields = {}
    for name, default in model.defaults().items():
        ways = next((list(pair) for pair in model.alternatives.items() if name in pair), [name])
        if name == model.violation_parameters.get("local_dependence"):
            ways.append("local_dependence")
        given = [way for way in ways if way in settings]
        if len(given) > 1:
            settings.take(given[0]).fail(f"sets the same thing as {given[1]}. Give only one of them.")
        way = given[0] if given else name
        fields[name if way == "local_dependence" else way] = settings.take(way, default)
        if settings.take(way, default).has("file"):
            check_origin(settings.take(way), [model])
            check_column(settings.take(way), model, way)
    return fields


def _rows_in_tables(fields: dict[str, Field]) -> int | None:
    return next((len(table_rows(field, name)) for name, field in fields.items() if field.has("file")), None)


def _check_by_drawing(condition: Condition, settings: CellSettings) -> None:
    model, name = condition.model, settings.take("model")
    try:
        items = condition.draw_design(1)
    except ValueError as error:
        name.fail(f"is {model.name}, but {error}.")
    if sum(item.categories for item in items) > MOST_TEST_CATEGORIES:
        name.fail(f"has items with more than {MOST_TEST_CATEGORIES:,} possible responses in all. Use fewer options.")
    describers = item_models(condition.spread[0] if condition.spread else model, len(items))
    for item, describer in dict.fromkeys(zip(items, describers, strict=True)):
        if objection := describer.objection(item):
            name.fail(f"{describer.name} {objection}.")
    if max((abs(trait) for item in set(items) for trait in item.traits), default=0) > len(model.traits):
        settings.take("design").fail(f"names more than the {len(model.traits)} traits. Make them agree.")
    for group in condition.each_group:
        if objection := _objection_to_omissions(group, items):
            settings.take("omission_rate" if "omission_rate" in settings else "groups").fail(objection)
    bound_model, values, _ = condition.draw_items(1)
    check_users_models(model, bound_model.items)
    condition.group_values(1, bound_model, values)


def _objection_to_omissions(group: Condition, items: tuple[Item, ...]) -> str | None:
    if group.omission_rate and group.omission_parameter:
        try:
            _ = group.omission_shift
        except InputError as error:
            return str(error)
    if group.omissions_by_response:
        for item in dict.fromkeys(items):
            if objection := group.omissions_by_response.objection(item):
                return f"{objection}."
    return None
