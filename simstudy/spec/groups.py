"""Read a condition's groups: their sizes, their forms, and how their items depart from the condition's."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import get_args

import numpy as np

from simstudy.data import MOST_GROUPS
from simstudy.fields import Field
from simstudy.files.data import MOST_RESPONSES
from simstudy.model.contract import Model
from simstudy.model.scaling_constant import SCALING_KEY
from simstudy.selection import Items
from simstudy.settings import MAPPING, Deferred, Number, Setting, Whole, one_or_more
from simstudy.simulate.booklets import Booklets
from simstudy.simulate.changes import Change, How
from simstudy.simulate.generator import Condition, Group
from simstudy.simulate.values import Listed
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.keys import GENERAL_KEYS, MOST_PERSONS
from simstudy.spec.values import parse_value

CHANGES = Deferred(one_or_more(MAPPING))
GROUP_KEYS = {
    "share": Setting(None, Number(0, 1), "The group's share of `N`.", "equal shares of what the others leave"),
    "N": Setting(None, Whole(1, MOST_PERSONS), "Its number of persons, in place of a share."),
    "items": Setting(None, Items(), "Its form, such as `[1-20, 25]`. Its other responses are missing.", "all"),
    "shift": Setting(None, CHANGES, "Adds to true parameters, as in `{items: [17-20], b: 0.5}`. A list holds several."),
    "multiply": Setting(None, CHANGES, "Multiplies them, as in `{items: [19, 20], a: 0.5}`."),
    "replace": Setting(None, CHANGES, "Gives them other values, as in `{items: [20], g: 0.3}`."),
}
UNCHANGING = {"shift": 0.0, "multiply": 1.0}


def parse_groups(
    settings: CellSettings, model: Model, items: int, alone: Callable[[CellSettings, int], Condition]
) -> tuple[Group, ...]:
    """`alone` resolves the condition of one group, from its settings and its number of persons."""
    field, parameters = settings.take("groups"), _parameter_names(model, items)
    if not 1 <= len(field.named()) <= MOST_GROUPS or len(set(map(str.lower, field.named()))) < len(field.named()):
        field.refuse(f"1 to {MOST_GROUPS} groups with different names, such as {{reference: {{}}, focal: {{}}}}")
    written = {name: entry if entry.value else entry.holding({}) for name, entry in field.named().items()}
    each = [entry.mapping([*GROUP_KEYS, *GENERAL_KEYS, *parameters, SCALING_KEY]) for entry in written.values()]
    sizes = _sizes(each, list(written.values()), settings)
    if sum(sizes) * items > MOST_RESPONSES:
        field.fail(f"have {sum(sizes):,} persons with J = {items}, but N x J may be at most {MOST_RESPONSES:,}.")
    groups = []
    for name, given, persons in zip(written, each, sizes, strict=True):
        of_persons = settings.within({k: v for k, v in given.items() if k not in GROUP_KEYS and k not in parameters})
        condition = alone(of_persons, persons)
        for key, stated in of_persons.given.items():
            if key not in of_persons.read:
                stated.fail(f"does not apply to a group of {model.name}. Leave it out, or set it for all groups.")
        if "items" in given:
            condition = replace(condition, booklets=_on_form(condition, given["items"]))
        groups.append(Group(name, condition, tuple(_changes(given, parameters, model, items))))
    return tuple(groups)


def _parameter_names(model: Model, items: int) -> dict[str, str]:
    """Return the parameter that each name means. Only `local_dependence` stands for another."""
    names: dict[str, str] = {}
    for member, _ in model.sections(items):
        names |= {name: name for name in (*member.defaults(), *member.alternatives, *member.alternatives.values())}
        if "local_dependence" in member.violation_parameters:
            names["local_dependence"] = member.violation_parameters["local_dependence"]
    return names


def _sizes(each: list[dict[str, Field]], origins: list[Field], settings: CellSettings) -> list[int]:
    for given in each:
        if "N" in given and "share" in given:
            given["share"].fail("sets the same thing as N. Give only one of them.")
    sizes = np.array([GROUP_KEYS["N"].read(given["N"]) if "N" in given else np.nan for given in each])
    if not np.isnan(sizes).any() and "N" not in settings:
        return [int(size) for size in sizes]
    total = GENERAL_KEYS["N"].read(settings.take("N"))
    for number, given in enumerate(each):
        if "share" in given:
            sizes[number] = total * GROUP_KEYS["share"].read(given["share"])
    unstated, left = np.isnan(sizes), total - np.nansum(sizes)
    # Shares such as 0.333 are rounded.
    slack = 0.002 * total if any("share" in given for given in each) else 0
    if left < -slack or (left > slack and not unstated.any()):
        settings.take("groups").fail(f"have {total - left:,.0f} persons together, but N is {total}. Make them agree.")
    if unstated.any():
        sizes[unstated] = max(left, 0) / unstated.sum()
    counts = np.diff(np.rint(np.cumsum(sizes) * total / sizes.sum()), prepend=0).astype(int)
    for origin, count in zip(origins, counts, strict=True):
        if count < 1:
            origin.fail(f"is an empty group where N is {total}. Give it a larger share, or remove it.")
    return [int(count) for count in counts]


def _on_form(condition: Condition, field: Field) -> Booklets | None:
    """Return the group's booklets, cut down to its form."""
    form = [number + 1 for number in Items().read(field).numbers(condition.items)]
    if len(form) == condition.items:
        return condition.booklets
    if condition.booklets is None:
        return Booklets((tuple(form),), (1.0,))
    cut = tuple(tuple(item for item in booklet if item in form) for booklet in condition.booklets.items)
    if not all(cut):
        field.fail(f"has no item of booklet {cut.index(()) + 1}. Give this group booklets of its own.")
    return replace(condition.booklets, items=cut)


def _changes(given: dict[str, Field], parameters: dict[str, str], model: Model, items: int) -> Iterator[Change]:
    """Yield them in the order in which they apply. One that changes nothing is left out."""
    entries: list[tuple[How, dict[str, Field]]] = [("replace", {k: v for k, v in given.items() if k in parameters})]
    for how in (how for how in get_args(How) if how in given):
        for entry in given[how].entries():
            fields = entry.mapping(["items", *parameters])
            if not fields.keys() - {"items"}:
                entry.fail(f"names no parameter. Write it as in {{items: [1-3], {next(iter(parameters))}: 0.5}}.")
            entries.append((how, fields))
    for how, fields in entries:
        chosen = Items().read(fields.pop("items")).numbers(items) if "items" in fields else range(items)
        for member, _ in model.sections(items):
            for derived, name in member.alternatives.items():
                if derived in fields and name in fields:
                    fields[derived].fail(f"sets the same thing as {name}. Give only one of them.")
        for field in fields.values():
            if field.has("shared"):
                field.get("shared").fail("does not apply to the values of a group. Leave it out.")
        values = {parameters[name]: parse_value(field, name, len(chosen)) for name, field in fields.items()}
        idle = (isinstance(value, Listed) and set(value.entries) == {UNCHANGING.get(how)} for value in values.values())
        if not all(idle):
            yield Change(how, tuple(number + 1 for number in chosen), values)
