"""A fit's parameters, scores and figures in a folder, with a spec that takes its test as the truth."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simstudy.api.fit_results import FitResults
from simstudy.api.population_tables import population_tables
from simstudy.api.saved_draws import draws_table, plausible_tests
from simstudy.api.saved_groups import fit_entry, person_conditions, true_items
from simstudy.api.score_tables import score_tables
from simstudy.arrays import MISSING, Floats
from simstudy.errors import InputError, listing
from simstudy.files.keys import key_table
from simstudy.files.text import path_from
from simstudy.model.bound import item_models
from simstudy.model.contract import Model
from simstudy.model.formats import (
    ATTEMPTS,
    GRADED_PAIR,
    ORDERED,
)
from simstudy.model.items import Item
from simstudy.model.mixed import Mixed
from simstudy.plugins.used import model_codes
from simstudy.report.csv_file import write_csv
from simstudy.settings import FREE
from simstudy.spec.study import Study

STUDY = """\
# How many persons does this test need? `simstudy run` answers that, with the fit's estimates as the truth.
{remarks}name: {name}-sample-size
conditions:
{conditions}
{fit}solve:
  for: N
  between: [100, 10000]
  # Choose the precision that your purpose needs. Add `by: item` to ask it of every item, and not of their average.
  target: {{metric: rmse, parameter: [{families}], at_most: 0.15}}
"""
DRAWS_FILE = "draws.csv"
NOTABLE_MISSING = 0.05
"""Fewer missing responses move the sample size by less than its interval."""


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Remove it or choose another name.")


def save_fit(fitted: FitResults, folder: Path, redraw: bool) -> None:
    from simstudy.api.fit_figures import save_fit_figures

    require_empty(folder)
    scores, draws = fitted.score_table, plausible_tests(fitted) if redraw else None
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(scores, folder / "scores.csv")
    if fitted.dif_tests.columns:
        write_csv(fitted.dif, folder / "dif.csv")
    if fitted.result.estimates is None:
        return
    write_csv(fitted.parameters, folder / "parameters.csv")
    for name, table in (population_tables(fitted) | score_tables(fitted)).items():
        write_csv(table, folder / f"{name}.csv")
    _write_key(fitted, list(range(len(fitted.data.items))), folder / "key.csv")
    for remark in _save_study(fitted, folder, draws):
        print(remark, file=sys.stderr)
    save_fit_figures(fitted, folder / "figures")


def _write_key(fitted: FitResults, kept: list[int], path: Path) -> None:
    if keys := key_table(tuple(fitted.data.items[n] for n in kept), [fitted.data.item_names[n] for n in kept]):
        write_csv(pd.DataFrame(keys).convert_dtypes(), path)


def _save_study(fitted: FitResults, folder: Path, draws: Floats | None) -> list[str]:
    """Write a spec whose truth is the items that have no runaway estimate. Return what the user should know of it."""
    table, names = fitted.parameters, fitted.data.item_names
    runaways = table[table["flag"] == "runaway"]
    named = listing(
        f"{parameter}{'' if pd.isna(index) else index}{'' if pd.isna(item) else f' of {item}'}"
        for item, parameter, index in runaways[["item", "parameter", "index"]].itertuples(index=False)
    )
    lost = dict.fromkeys(runaways["item"])
    kept = [number for number, name in enumerate(names) if name not in lost]
    if not kept or runaways["item"].isna().any():
        return [f"No study was written, since these data do not determine {named}."]
    remarks = [] if fitted.converged else [f"The fit that gave the study's truth is {fitted.status}."]
    entry = fit_entry(fitted, kept)
    spells_out_traits = bool(
        fitted.group_names
        or fitted.settings.known
        or entry.keys() & {"theta_mean", "theta_variance", "covariates", "density"}
    )
    if "covariates" in entry:
        remarks.append("The study draws its covariates independently, each as normal or as 0 and 1.")
    if (missing := _missing_share(fitted)) >= NOTABLE_MISSING:
        remarks.append(
            f"The data lack {missing:.0%} of their responses, but in the study none is missing, so its N is too low "
            "for such data. Add booklets, items_per_person or omission_rate under conditions."
        )
    if spells_out_traits:
        table = true_items(fitted)
    files = ("truth.csv" if lost or spells_out_traits else "parameters.csv", "truth-key.csv" if lost else "key.csv")
    if lost or spells_out_traits:
        write_csv(table[~table["item"].isin(lost)], folder / files[0])
    if lost:
        remarks.append(f"These estimates ran away: {named}. The study's truth leaves out {listing(lost)}.")
        _write_key(fitted, kept, folder / files[1])
    conditions = _conditions(fitted, kept, folder, *files)
    if spells_out_traits:
        of_traits = ("correlation", fitted.estimates.bound_model.distribution.absolute_trait)
        conditions = {key: value for key, value in conditions.items() if key not in of_traits}
        conditions |= person_conditions(fitted, kept)
    if draws is not None:
        write_csv(draws_table(fitted, draws, [names[number] for number in kept]), folder / DRAWS_FILE)
        conditions["parameter_draws"] = {"file": DRAWS_FILE}
    of_items = fitted.parameters.dropna(subset="item")
    estimated = of_items[of_items["flag"] != "fixed"]
    text = STUDY.format(
        families=", ".join((estimated if len(estimated) else of_items)["parameter"].unique()),
        remarks="".join(f"# {' '.join(remark.split())}\n" for remark in remarks),
        name=re.sub(r"\W+", "-", folder.resolve().name).strip("-")[:80] or "test",
        conditions="\n".join(_lines(conditions, "  ")),
        fit=f"fit: {json.dumps([entry])}\n" if entry else "",
    )
    (folder / "study.yaml").write_text(text, encoding="utf-8")
    try:
        method = Study.read(folder / "study.yaml").cells[0].fits[0].fit.method.content()
    except InputError as error:
        return [*remarks, f"The study needs a change before it can run: {error}"]
    used = fitted.settings.method.content()
    if differing := [key for key in ("method", "priors") if used.get(key) != method.get(key)]:
        remarks.append(f"The study's fit has the default {listing(differing)}. To study yours, set that under fit.")
    return remarks


def _missing_share(fitted: FitResults) -> float:
    """Items outside a group's form do not count, since the study keeps the forms."""
    data, missing = fitted.data, fitted.data.responses == MISSING
    if fitted.group_names:
        missing = missing[np.array(data.forms)[data.groups]]
    return float(missing.mean())


def _lines(settings: dict[str, Any], indent: str) -> Iterator[str]:
    """Yield YAML with a line for each key, and for each key of each group."""
    for key, value in settings.items():
        if key == "groups":
            yield f"{indent}groups:"
            for name, group in value.items():
                yield f"{indent}  {json.dumps(name, ensure_ascii=False)}:"
                yield from _lines(group, indent + "    ")
        else:
            yield f"{indent}{key}: {json.dumps(value, ensure_ascii=False)}"


def _conditions(fitted: FitResults, kept: list[int], folder: Path, truth: str, key: str) -> dict[str, Any]:
    model, items = fitted.settings.model, [fitted.data.items[number] for number in kept]
    conditions: dict[str, Any] = {}
    if isinstance(model, Mixed):
        members = item_models(model, len(fitted.data.items))
        pairs = [(members[number], item) for number, item in zip(kept, items, strict=True)]
        conditions["model"] = {"each": [_structure(m, folder) | _described(m, [item]) for m, item in pairs]}
    else:
        conditions = _structure(model, folder) | _described(model, items)
    if testlets := model.content().get("testlets"):
        conditions["testlets"] = {"each": [testlets[number] for number in kept]}
    for name, present in (("key", items[0].key), ("design", items[0].traits and not testlets)):
        if present and name in model.item_settings:
            conditions[name] = {"file": key}
    distribution = model.distribution()
    if len(model.traits) > 1 and not testlets and distribution.moment("correlation") != FREE:
        conditions["correlation"] = distribution.moment("correlation")
    if trait := distribution.absolute_trait:
        mean, variance = distribution.moment(f"{trait}_mean"), distribution.moment(f"{trait}_variance")
        if mean != FREE and variance != FREE:
            conditions[trait] = {"dist": "normal", "mean": mean, "sd": variance**0.5}
    return conditions | {"parameters": {"file": truth}}


def _structure(model: Model, folder: Path) -> dict[str, Any]:
    structure = {key: value for key, value in model.content().items() if key not in model.distribution().stated_names}
    if "rank_scores" in structure:
        structure["rank_scores"] = [structure["rank_scores"]]  # A bare list would be a factor.
    for code in (code for code in model_codes(model) if code.place):
        structure["model"] = path_from(folder.resolve(), Path(code.place)).with_name(code.name).as_posix()
    return structure


def _described(model: Model, items: list[Item]) -> dict[str, Any]:
    """Return what neither the table nor the key tells."""
    found = {}
    if not model.counts_categories and model.format in (ORDERED, ATTEMPTS) and "options" in model.item_settings:
        found["options"] = [item.options or model.item_settings["options"] for item in items]
    if any(item.format.counts_attempts and item.categories < item.options for item in items):
        found["attempts"] = [item.categories - 1 for item in items]
    if any(item.format is GRADED_PAIR for item in items):
        found["categories"] = [item.categories if item.format is GRADED_PAIR else 2 for item in items]
    return {key: counts[0] if len(set(counts)) == 1 else {"each": counts} for key, counts in found.items()}
