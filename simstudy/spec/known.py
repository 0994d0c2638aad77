"""`known`: item parameters that a fit is given, from a table, the truth or the calibration of another sample."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from simstudy.data import Outline
from simstudy.estimate.constraints import Constraints
from simstudy.estimate.estimator import Method
from simstudy.estimate.known import KnownValues, table_with_known
from simstudy.estimate.parameter_table import ParameterTable, parameter_table
from simstudy.fields import Field
from simstudy.files.codes import item_names
from simstudy.model.bound import BoundModel
from simstudy.model.contract import Model
from simstudy.selection import Items, ItemSelection
from simstudy.settings import Deferred, Kind, Schema, Setting, Text, Whole, any_of, mapping_schema
from simstudy.spec.item_table import ItemTable
from simstudy.spec.keys import MOST_PERSONS

TRUTH, CALIBRATION, TABLE = "truth", "calibration", "table"
KNOWN_KEYS = {
    "from": Setting(None, Deferred(), "A table of item parameters, or in a study `truth` or `calibration`."),
    "items": Setting(None, Items(), "The items that are known, such as `[1-10]`.", "all that it has"),
    "N": Setting(None, Whole(2, MOST_PERSONS), "The size of the sample of a `calibration`."),
    "ignore": Setting(None, Deferred(), "Columns of the table that are no parameters."),
}


@dataclass(frozen=True, eq=False)
class Known:
    source: str
    origin: Field
    items: ItemSelection | None = None
    persons: int | None = None
    """The size of a calibration's sample."""
    calibrator: Method | None = None
    """The method of a calibration."""
    table: ItemTable | None = None
    found: KnownValues | None = None
    """The truth or the calibration of one replication, for all items."""

    def completed(self, model: Model, method: Method, in_study: bool) -> Self:
        """Read its table for the fit's model, or take the fit's method for its calibration."""
        if not model.defaults():
            self.origin.fail(f"does not apply to {model.name}, which has no item parameters.")
        if self.source == TABLE:
            return replace(self, table=ItemTable.read(self.origin, model))
        if not in_study:
            self.origin.fail(f"is {self.source}, which only a study has. Name a table of item parameters.")
        return replace(self, calibrator=replace(method, scores="eap")) if self.source == CALIBRATION else self

    def content(self) -> dict[str, Any]:
        given: dict[str, Any] = {"items": self.items and self.items.content(), "N": self.persons}
        if self.calibrator:
            given["estimation"] = self.calibrator.content()
        source = self.table.content() if self.table else {"from": self.source}
        return source | {key: value for key, value in given.items() if value}

    @property
    def is_pending(self) -> bool:
        """Whether a replication has yet to supply the values."""
        return self.table is None and self.found is None

    def chosen(self, items: int | tuple[str, ...]) -> tuple[int, ...] | None:
        return self.items.numbers(items) if self.items else None

    def rows_by_item(self, names: tuple[str, ...]) -> dict[int, int]:
        """Return the table's row of each known item, for data with these items."""
        assert self.table
        return self.table.match(names, self.chosen(names))

    def check(self, model: Model, outline: Outline) -> None:
        if self.table:
            self.table.check(model, outline.items, self.rows_by_item(_names(outline)))

    def parameter_table(
        self, constraints: Constraints, bound_model: BoundModel, outline: Outline, studies_population: bool
    ) -> ParameterTable:
        """Return the same object for the same arguments. See `table_with_known`."""
        return _parameter_table(self, constraints, bound_model, outline, studies_population)

    def values(self, bound_model: BoundModel, outline: Outline) -> KnownValues:
        """While it `is_pending`, arbitrary values stand in, which is enough to tell whether a fit is possible."""
        if self.table:
            return self.table.values(bound_model, _names(outline), self.rows_by_item(_names(outline)))
        of_items, moments = self.found or _arbitrary_values(bound_model)
        if (chosen := self.chosen(len(outline.items))) is not None:
            of_items = np.where(np.isin(bound_model.labels.item[: len(of_items)], chosen), of_items, np.nan)
        return KnownValues(of_items, moments)


def _names(outline: Outline) -> tuple[str, ...]:
    return outline.item_names or tuple(item_names(len(outline.items)))


@lru_cache(maxsize=8)
def _parameter_table(
    known: Known, constraints: Constraints, bound_model: BoundModel, outline: Outline, studies_population: bool
) -> ParameterTable:
    return table_with_known(known.values(bound_model, outline), constraints, bound_model, outline, studies_population)


def _arbitrary_values(bound_model: BoundModel) -> KnownValues:
    table = parameter_table(bound_model)
    free = np.clip(np.random.default_rng(0).uniform(0.3, 0.8, table.count), table.lower, table.upper)
    return KnownValues(table.values(free)[: bound_model.trait_span.start], {})


@dataclass(frozen=True)
class KnownItems(Kind):
    def read(self, field: Field) -> Known:
        # A DataFrame comes as a mapping with the key `file`, as a table does under `parameters`.
        given = field.mapping([*KNOWN_KEYS, "file"]) if isinstance(field.value, dict) else {"from": field}
        if ("from" in given) == ("file" in given):
            field.fail("must say where the values come from, as in {from: items.csv, items: [1-10]}.")
        written = given.get("from") or given["file"]
        source = str(written).lower() if isinstance(written.value, str) else TABLE
        source = source if source in (TRUTH, CALIBRATION) else TABLE
        if "N" in given and source != CALIBRATION:
            given["N"].fail(f"applies only with from: {CALIBRATION}. Leave it out.")
        if "N" not in given and source == CALIBRATION:
            field.fail("needs the size of the sample to calibrate on, as in {from: calibration, N: 500}.")
        if "ignore" in given and source != TABLE:
            given["ignore"].fail("applies only to a table. Leave it out.")
        items, persons = (KNOWN_KEYS[key].read(given[key]) if key in given else None for key in ("items", "N"))
        ignored = {"ignore": given["ignore"]} if "ignore" in given else {}
        return Known(source, field.holding({"file": written} | ignored), items, persons)

    def schema(self) -> Schema:
        return any_of(Text().schema(), mapping_schema(KNOWN_KEYS | {"file": KNOWN_KEYS["from"]}))
