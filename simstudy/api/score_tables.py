"""What a fit tells of its known items, its adaptive test and the fit of persons, as tables and lines to print."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from simstudy.api.fit_results import FitResults
from simstudy.errors import InputError, listing
from simstudy.model.bound import NO_ITEM
from simstudy.score.adaptive.administered import Administered

if TYPE_CHECKING:
    import pandas as pd

PERSON_STATISTICS = {name: name for name in ("lz", "lz_star", "lz_star_p")} | {
    "infit": "infit_person",
    "outfit": "outfit_person",
}


def administered_table(fitted: FitResults) -> pd.DataFrame:
    import pandas as pd

    tests = _tests(fitted)
    persons, rows = tests.persons, np.arange(len(tests.lengths))
    if fitted.reading:
        rows = np.repeat(np.arange(len(fitted.reading.persons_per_row)), fitted.reading.persons_per_row)
    columns = {
        "row": rows[persons] + 1,
        "position": np.arange(len(persons)) - (np.cumsum(tests.lengths) - tests.lengths)[persons] + 1,
        "item": np.array(fitted.data.item_names)[tests.items],
    }
    return pd.DataFrame(columns)


def exposure_table(fitted: FitResults) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame({"item": fitted.data.item_names, "exposure": _tests(fitted).exposure})


def person_fit_table(fitted: FitResults) -> pd.DataFrame:
    """It leaves out the mean squares of items that have no scores."""
    import pandas as pd

    scored = all(item.format.has_summed_score(item) for item in fitted.data.items)
    names = {column: name for column, name in PERSON_STATISTICS.items() if scored or name == column}
    return fitted.with_ids(pd.DataFrame({column: fitted.statistic(name) for column, name in names.items()}))


def score_tables(fitted: FitResults) -> dict[str, pd.DataFrame]:
    """Return those that the fit has, by the names of their files."""
    tables = {}
    if fitted.result.administered:
        tables = {"administered": administered_table(fitted), "exposure": exposure_table(fitted)}
    if fitted.converged and len(fitted.settings.model.traits) == 1:
        tables["person-fit"] = person_fit_table(fitted)
    return tables


def adaptive_figures(tests: Administered) -> dict[str, float]:
    return {
        "test_length": float(tests.lengths.mean()),
        "max_exposure": float(tests.exposure.max()),
        "unused_items": float(np.mean(tests.exposure == 0)),
        "overlap": tests.overlap,
    }


def known_lines(fitted: FitResults) -> list[str]:
    """Say which items were known, so that a table that matched fewer than was meant does not go unseen."""
    known, labels, names = fitted.settings.known, fitted.estimates.labels, fitted.data.item_names
    if not known:
        return []
    estimated = np.unique(labels.item[~labels.fixed & (labels.item != NO_ITEM)]).tolist()
    lines = [f"{len(names) - len(estimated)} of the {len(names)} items are known"]
    given = labels.fixed & ~np.resize(fitted.estimates.bound_model.labels.fixed, len(labels.fixed))
    in_part = set(labels.item[given].tolist())
    for title, is_in_part in (("known in part", True), ("estimated", False)):
        if listed := [names[item] for item in estimated if (item in in_part) == is_in_part]:
            lines[0] += f"; {title}: {listing(listed, most=6)}"
    if known.table and not known.items and not isinstance(known.table.names, int):
        used = set(known.rows_by_item(names).values())
        if unused := [name for row, name in enumerate(known.table.names) if row not in used]:
            lines[0] += f"; not in the data: {listing(unused, most=6)}"
    if tests := fitted.result.administered:
        lines.append(
            "adaptive test: {test_length:.1f} items on average, from {} to {}; highest exposure {max_exposure:.3f}, "
            "overlap {overlap:.3f}, {unused_items:.0%} of the bank unused".format(
                tests.lengths.min(), tests.lengths.max(), **adaptive_figures(tests)
            )
        )
    return lines


def _tests(fitted: FitResults) -> Administered:
    if fitted.result.administered is None:
        raise InputError("the test was not adaptive. Set adaptive, with known items.")
    return fitted.result.administered
