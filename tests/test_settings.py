"""One declaration gives a setting its reader, its schema and its place in the results."""

from dataclasses import dataclass

import jsonschema
import pytest

from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.selection import Items, ItemSelection
from simstudy.settings import REQUIRED, Flag, Section, Whole, changed_settings, included, setting
from simstudy.spec.yaml_file import parse_yaml


@dataclass(frozen=True)
class Anchoring:
    anchors: ItemSelection | None = setting(None, Items(), "Items that are equal.")
    purify: bool = setting(False, Flag(), "Whether to purify.")


@dataclass(frozen=True)
class Search:
    count: int = setting(REQUIRED, Whole(1, 9), "Climbs.", key="restarts")
    anchoring: Anchoring = included(Anchoring)


def read(text):
    return Section(Search, short_for="restarts").read(parse_yaml(text, "s.yaml", path="search"))


def test_included_settings_are_written_beside_the_others_and_stored_only_if_changed():
    search = read("{Restarts: 3, anchors: [1-2, 7], purify: no}")
    assert search == Search(3, Anchoring(ItemSelection(("1-2", "7"))))
    assert changed_settings(search) == {"restarts": 3, "anchors": ["1-2", "7"]}
    assert read("4") == Search(4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"purify": True}, "search lacks restarts"),
        ({"restarts": 10}, "search.restarts is 10, but must be a whole number from 1 to 9"),
        ({"restarts": 1, "ancors": 1}, "search.ancors is not a setting here. Did you mean anchors"),
        ({"restarts": 1, "purify": "maybe"}, "search.purify cannot be maybe"),
    ],
)
def test_the_reader_and_the_schema_refuse_the_same(given, message):
    with pytest.raises(InputError, match=f"s.yaml:1: {message}"):
        read(str(given))
    assert not jsonschema.Draft7Validator(Section(Search).schema()).is_valid(given)


NAMES = ["q1", "q-2", "Q3", "1", "mood"]


@pytest.mark.parametrize(
    ("written", "items", "numbers"),
    [
        (["1-4", 7, 2], 10, (0, 1, 2, 3, 6)),
        ("9-10, 1", 10, (0, 8, 9)),
        (["item2"], 10, (1,)),
        (["q-2-q3", "MOOD"], NAMES, (1, 2, 4)),
        (["q*"], NAMES, (0, 1, 2)),
        ([1, 5], NAMES, (3, 4)),
    ],
)
def test_items_are_picked_by_number_name_run_or_pattern(written, items, numbers):
    assert Items().read(Field.of(written)).numbers(items) == numbers


@pytest.mark.parametrize(
    ("written", "items", "message"),
    [("8-11", 10, "numbered from 1 to 10"), (0, NAMES, "numbered from 1 to 5"), ("mod", NAMES, "Did you mean mood")],
)
def test_an_item_that_the_test_lacks_is_refused(written, items, message):
    with pytest.raises(InputError, match=f"anchors names {written}, .*{message}"):
        Items().read(Field.of(written, "anchors")).numbers(items)
