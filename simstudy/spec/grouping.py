"""The keys of a fit that say what is equal across groups, what is fixed, and which moments of the traits are free."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from simstudy.data import Outline
from simstudy.errors import InputError
from simstudy.estimate.constraints import EQUAL, AcrossGroups, Constraints, Held, Row, Selection
from simstudy.fields import Field
from simstudy.linking.constants import Link
from simstudy.model.scaling_constant import SCALING_KEY
from simstudy.selection import Items, ItemSelection, words
from simstudy.settings import (
    FREE,
    MAPPING,
    Choice,
    Kind,
    ListOf,
    NumberOrFree,
    ReadBy,
    Schema,
    Section,
    any_of,
    changed_settings,
    one_or_more,
    setting,
)
from simstudy.spec.values import numbers
from simstudy.traits.normal import MEAN_BOUNDS, VARIANCE_BOUNDS

IGNORE, SEPARATE = "ignore", "separate"


@dataclass(frozen=True)
class MomentOfGroups(Kind):
    each: NumberOrFree

    def read(self, field: Field) -> AcrossGroups:
        if isinstance(field.value, list):
            return ListOf(self.each).read(field)
        if isinstance(field.plain(), int | float):
            return self.each.read(field)
        if str(field).lower() not in (FREE, EQUAL):
            field.refuse("a number, free, equal, or a list with a number or free for each group")
        return FREE if str(field).lower() == FREE else EQUAL

    def schema(self) -> Schema:
        return any_of(one_or_more(self.each.schema()), {"enum": [EQUAL]})


class Written(NamedTuple):
    """A parameter of some items, or of all if `items` is None, with the values at which it is fixed, if any."""

    parameter: str
    items: ItemSelection | None = None
    rows: tuple[Row, ...] = ()

    def content(self) -> dict[str, Any]:
        given = {"items": self.items and self.items.content(), "values": self.rows}
        return {"parameter": self.parameter} | {key: value for key, value in given.items() if value}


class Parameters(ReadBy):
    """A setting whose value is a tuple of `Written`."""

    def content(self, value: tuple[Written, ...]) -> Any:
        return [written.content() for written in value]


def _read_anchors(field: Field) -> ItemSelection:
    return ItemSelection((), field) if str(field).lower() in ("none", "[]") else Items().read(field)


def _read_differ(field: Field) -> tuple[Written, ...]:
    if not isinstance(field.value, dict):
        return tuple(Written(name.lower()) for name in words(field))
    return tuple(
        Written(name.lower(), None if str(items).lower() == "all" else Items().read(items))
        for name, items in field.named().items()
    )


def _read_fix(field: Field) -> tuple[Written, ...]:
    found = []
    for entry in field.entries():
        if constant := entry.named().get(SCALING_KEY):
            constant.fail("is the scaling constant, which goes beside fix. The intercept is d, in lower case.")
        values = {name.lower(): value for name, value in entry.named().items()}
        items = Items().read(values.pop("items")) if "items" in values else None
        if not values:
            entry.refuse("parameters with their values, such as {g: 0.2} or {items: [1], a: 1, d: 0}")
        for name, value in values.items():
            rows = value.mapping(["each"], ["each"])["each"].entries() if isinstance(value.value, dict) else [value]
            found.append(Written(name, items, tuple(map(numbers, rows))))
    return tuple(found)


@dataclass(frozen=True)
class Grouping:
    groups: str = setting(
        EQUAL,
        Choice((EQUAL, IGNORE, SEPARATE)),
        "How [groups](groups.md) are fitted. With `equal`, their items are equal, and each group but the reference has "
        "its own mean and variance. `ignore` pools them. `separate` calibrates each by itself and "
        "[links](linking.md) them.",
    )
    link: Link | None = setting(
        None,
        Section(Link, short_for="method"),
        "How `groups: separate` [links](linking.md#the-methods) the calibrations: `stocking-lord`, `haebara`, "
        "`mean-mean`, `mean-sigma` or `fixed-parameter`. The `anchors` are then the items that link.",
        default_text="`stocking-lord`",
    )
    anchors: ItemSelection | None = setting(
        None,
        ReadBy(_read_anchors, Items().schema()),
        "The items that are equal in all groups, such as `[1-4]`, or `none`. Each group has its own estimates of the "
        "others.",
        default_text="all",
    )
    differ: tuple[Written, ...] = setting(
        (),
        Parameters(_read_differ, any_of(Items().schema(), MAPPING)),
        "Lets only these parameters differ between groups. `[d]` frees every intercept but the anchors', and "
        "`{d: [17-20], a: [20]}` names the items too.",
    )
    fix: tuple[Written, ...] = setting(
        (),
        Parameters(_read_fix, one_or_more(MAPPING)),
        "Item parameters to hold at given values, such as `{g: 0.2}` or `{items: [1], a: 1, d: 0}`. A list holds "
        "several of these.",
    )
    theta_mean: AcrossGroups | None = setting(
        None,
        MomentOfGroups(NumberOrFree(*MEAN_BOUNDS)),
        "The mean of the trait in every group: a number, `free`, or `equal` to the reference group's. A list has a "
        "number or `free` for each group.",
        default_text="0, and free in further groups",
    )
    theta_variance: AcrossGroups | None = setting(
        None,
        MomentOfGroups(NumberOrFree(*VARIANCE_BOUNDS)),
        "The variance of the trait, in the same way.",
        default_text="the model's, and free in further groups",
    )
    distributions: str = setting(
        FREE,
        Choice((FREE, EQUAL)),
        "With `equal`, all groups share every mean, variance and correlation of the traits. With `free`, each has its "
        "own.",
    )

    def constraints(self, outline: Outline) -> Constraints:
        return _constraints(self, outline.item_names or len(outline.items))

    def check(self, outline: Outline) -> None:
        """Refuse a key that would do nothing, or that goes against another."""
        if self.link and self.groups != SEPARATE:
            raise InputError(f"link applies only to groups: {SEPARATE}. Add that, or leave it out.")
        if self.groups == SEPARATE:
            if outline.group_count == 1:
                raise InputError(f"groups: {SEPARATE} needs two or more groups, but the data have one.")
            if idle := [key for key in changed_settings(self) if key not in ("groups", "link", "anchors", "fix")]:
                raise InputError(f"{idle[0]} does not apply with groups: {SEPARATE}. Leave one of them out.")
        across_groups = {"anchors": self.anchors, "differ": self.differ, "distributions": self.distributions == EQUAL}
        for key in (key for key, given in across_groups.items() if given):
            if self.groups == IGNORE:
                raise InputError(f"{key} does not apply with groups: {IGNORE}. Leave one of them out.")
            if outline.group_count == 1:
                raise InputError(f"{key} needs two or more groups, but the data have one.")
        if self.distributions == EQUAL and tuple in (type(self.theta_mean), type(self.theta_variance)):
            raise InputError("it gives each group its own moments, but distributions is equal. Leave one of them out.")


@lru_cache(maxsize=256)
def _constraints(grouping: Grouping, items: int | tuple[str, ...]) -> Constraints:
    def from_one(selection: ItemSelection | None) -> tuple[int, ...] | None:
        return None if selection is None else tuple(number + 1 for number in selection.numbers(items))

    constraints = Constraints(from_one(grouping.anchors), equal_traits=grouping.distributions == EQUAL)
    if grouping.differ:
        constraints = constraints.equating(Selection())
    for name, selection, _ in grouping.differ:
        if both := set(from_one(selection) or ()) & set(constraints.anchors or ()):
            raise InputError(f"item {min(both)} is an anchor, so its {name} cannot differ. Remove it from one list.")
        constraints = constraints.freeing(Selection((name,), from_one(selection)))
    held = (Held(name, rows, from_one(selection)) for name, selection, rows in grouping.fix)
    moments = {"theta_mean": grouping.theta_mean, "theta_variance": grouping.theta_variance}
    return constraints.holding(*held).stating(**{name: given for name, given in moments.items() if given is not None})
