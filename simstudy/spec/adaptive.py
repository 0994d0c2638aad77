"""`adaptive`: the rules of an adaptive test, as a fit states them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from simstudy.errors import listing
from simstudy.estimate.adaptive_test import ADAPTIVE_SCORES, Adaptive
from simstudy.fields import Field
from simstudy.plugins.code import Call, names_code
from simstudy.plugins.selection_rule import SELECTION_OFFERS, UsersCriterion
from simstudy.score.adaptive.rules import LONGEST, AdaptiveTest, Area
from simstudy.selection import Items
from simstudy.settings import (
    MAPPING,
    REQUIRED,
    Deferred,
    Kind,
    Positive,
    Schema,
    Setting,
    Whole,
    any_of,
    mapping_schema,
    read_settings,
    settings_of,
)
from simstudy.spec.grouping import Grouping
from simstudy.spec.known import Known
from simstudy.spec.population import Population
from simstudy.spec.values import CODE

USED_BY_TESTS = ("fix", "theta_mean", "theta_variance")
ROUNDING = 0.011
"""Shares such as 0.33, 0.33 and 0.33 count as adding up to 1."""
AREA_KEYS = {
    "items": Setting(REQUIRED, Items(), "The area's items, such as `[1-100]`."),
    "share": Setting(None, Positive(1), "Its share of every test."),
    "count": Setting(None, Whole(1, LONGEST), "In place of `share`, its number of items in a test of `max_items`."),
}
ADAPTIVE_KEYS = settings_of(AdaptiveTest) | {
    "content": Setting(
        None,
        Deferred(MAPPING | {"additionalProperties": mapping_schema(AREA_KEYS)}),
        "[Content areas](adaptive.md#content-quotas) by name, each with its `items` and its `share` or `count`.",
    )
}


@dataclass(frozen=True)
class AdaptiveRules(Kind):
    def read(self, field: Field) -> AdaptiveTest:
        given = field.mapping(ADAPTIVE_KEYS)
        select = given.get("select")
        by_function = select is not None and (names_code(select) or select.has("function"))
        settings = read_settings(AdaptiveTest, {k: v for k, v in given.items() if k != "select" or not by_function})
        if select and by_function:
            settings["select"] = UsersCriterion(Call.read(select, SELECTION_OFFERS))
        if "content" in given:
            settings["areas"] = _read_areas(given["content"], settings.get("max_items"))
        test = AdaptiveTest(**settings)
        for key, reason in test.idle_settings().items():
            if key in given:
                given[key].fail(f"{reason}. Leave it out.")
        return test

    def schema(self) -> Schema:
        shape = mapping_schema(ADAPTIVE_KEYS)
        shape["properties"]["select"] = any_of(shape["properties"]["select"], CODE, MAPPING)
        return shape


def adaptive_method(
    given: Mapping[str, Field], known: Known | None, scores: str, estimation_keys: Collection[str]
) -> Adaptive:
    """Return the method of a fit with these keys, and refuse those of them that an adaptive test has no use for."""
    test = AdaptiveRules().read(given["adaptive"])
    if not known:
        given["adaptive"].fail("needs known items. Add known: truth in a study, or known with a table of the bank.")
    idle = [*settings_of(Population), *(key for key in settings_of(Grouping) if key not in USED_BY_TESTS)]
    for key, field in given.items():
        if key in idle or (key in estimation_keys and not known.calibrator):
            field.fail("does not apply to an adaptive test, which only scores persons, and all alike. Leave it out.")
    if scores not in ADAPTIVE_SCORES:
        given["scores"].refuse(f"{listing(ADAPTIVE_SCORES, 'or')} in an adaptive test")
    return Adaptive(scores=scores, test=test)


def _read_areas(field: Field, max_items: int | None) -> tuple[Area, ...]:
    areas = {name: area.mapping(AREA_KEYS, ["items"]) for name, area in field.named().items()}
    ways = {tuple(area.keys() - {"items"}) for area in areas.values()}
    if ways not in ({("share",)}, {("count",)}):
        field.fail("must give every area a share, or every area a count, as in algebra: {items: [1-50], share: 0.4}.")
    (way,) = ways.pop()
    sizes = np.array([AREA_KEYS[way].read(area[way]) for area in areas.values()])
    if way == "share" and abs(sizes.sum() - 1) > ROUNDING:
        field.fail(f"has shares that add up to {sizes.sum():g}. Make them add up to 1.")
    if way == "count" and sizes.sum() != max_items:
        field.fail(f"has counts that add up to {sizes.sum()}, so max_items must be {sizes.sum()}.")
    shares = (sizes / sizes.sum()).tolist()
    return tuple(
        Area(name, Items().read(areas[name]["items"]), share) for name, share in zip(areas, shares, strict=True)
    )
