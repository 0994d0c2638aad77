"""A table of known item parameters, from a fit or from mirt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from simstudy.errors import InputError
from simstudy.estimate.known import STANDARD_MOMENTS, KnownValues, Row, placed_values
from simstudy.fields import Field
from simstudy.files.item_matching import match_rows
from simstudy.files.parameter_checks import options_of_row, source_of
from simstudy.files.parameters import Parameters, Rows
from simstudy.model.bound import BoundModel, item_models
from simstudy.model.contract import Model
from simstudy.model.items import Item
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.tables import from_parameters, table_name
from simstudy.spec.whole_table import check_column, check_origin, check_used_whole
from simstudy.streams import fingerprint


@dataclass(frozen=True, eq=False)
class ItemTable:
    """It holds the values themselves, so that a worker needs no file."""

    origin: Field
    """With the keys `file` and perhaps `ignore`."""
    names: tuple[str, ...] | int
    """Of its items, or their number if it has none."""
    rows: dict[str, Rows]
    """Those of the model's parameters that it has."""
    moments: dict[str, list[float]]
    is_long: bool

    @classmethod
    def read(cls, field: Field, model: Model) -> Self:
        if from_parameters(field, _has_several_groups):
            field.fail("has the estimates of several groups. Keep the rows of the group whose items and prior to use.")
        table = from_parameters(field, lambda table: table)
        wanted = [(member, name) for member, _ in model.sections(1) for name in member.defaults()]
        for member, name in wanted:
            check_column(field, member, name)
        sources = from_parameters(field, lambda table: dict(source_of(table, *each) for each in wanted))
        rows = from_parameters(
            field, lambda table: {k: table.rows(v, every_item=False) for k, v in sources.items() if table.has(v)}
        )
        if not rows:
            field.fail(f"has none of the parameters of {model.name}, which are {', '.join(sources)}.")
        moments = {name: values for name in table.names if (values := table.of_population(name))}
        return cls(field, table.item_names or len(table.origins), rows, moments, table.is_long)

    def content(self) -> dict[str, Any]:
        return {"from": "table", "values": fingerprint([self.names, self.rows, self.moments])}

    def match(self, items: Sequence[str], chosen: Sequence[int] | None) -> dict[int, int]:
        return match_rows(table_name(self.origin), self.names, items, chosen)

    def check_in_order(self, items: Sequence[str]) -> None:
        """Refuse data without names and with another number of items, even if the table's are item1 and so on."""
        if not isinstance(self.names, int) and not all(name.isdecimal() for name in self.names):
            match_rows(table_name(self.origin), len(self.names), items)

    def check(self, model: Model, items: tuple[Item, ...], matched: dict[int, int]) -> None:
        """Refuse values that the model would drop, or would take for something else."""
        table, owners = from_parameters(self.origin, lambda table: table), item_models(model, len(items))
        by_row = {row: owners[item] for item, row in matched.items()}
        models = [by_row.get(row) for row in range(len(table.origins))]
        check_origin(self.origin, models)
        described = {"key": Field("")} if any(item.key or item.traits for item in items) else {}
        if len(options := {item.options for item in items} - {0}) == 1:
            described["options"] = Field.of(options.pop())
        settings = CellSettings(described, self.origin)
        check_used_whole(self.origin, table, model, self.rows, settings, models, tuple(STANDARD_MOMENTS))

    def options(self, model: Model, row: int) -> int | None:
        """Return an item's number of options, if its values tell."""
        given = {model.alternatives.get(name, name) for name, rows in self.rows.items() if rows[row]}
        whole = given >= {model.alternatives.get(name, name) for name in model.defaults()}
        return options_of_row(model, row, self.rows) if whole and model.counts_categories else None

    def values(self, bound_model: BoundModel, names: Sequence[str], matched: dict[int, int]) -> KnownValues:
        rows = {
            name: [column[matched[item]] if item in matched else () for item in range(len(names))]
            for name, column in self.rows.items()
        }
        for item in matched:
            if not any(column[item] for column in rows.values()):
                raise InputError(f"{table_name(self.origin)} has no values for {names[item]}. Fill them in.")
        if "a" in rows and not self.is_long and "item_type" not in bound_model.model.item_settings:
            each = zip(rows["a"], bound_model.items, names, strict=True)
            rows["a"] = [_slopes_in_design(*of_item, bound_model.trait_count) for of_item in each]
        return KnownValues(placed_values(bound_model, rows, names), self.moments)


def _has_several_groups(parameters: Parameters) -> bool:
    group, parameter = map(parameters.table.find, ("group", "parameter"))
    return group is not None and parameter is not None and len(set(parameters.table.texts(group)) - {""}) > 1


def _slopes_in_design(slopes: Row, item: Item, name: str, traits: int) -> Row:
    """mirt gives every item a slope on every trait, and 0 where it has none."""
    if not item.traits or len(slopes) != traits:
        return slopes
    in_design = [abs(trait) - 1 for trait in item.traits]
    if others := [trait + 1 for trait, slope in enumerate(slopes) if slope and trait not in in_design]:
        raise InputError(
            f"{name} has a known slope on trait {others[0]}, but not in its design. Give a key that has it."
        )
    return tuple(slopes[trait] for trait in in_design)
