"""A fit's parameters, scores and figures in a folder, with a spec that takes its test as the truth."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from simstudy.errors import InputError
from simstudy.files.keys import key_table
from simstudy.model.contract import Model
from simstudy.model.items import Item
from simstudy.model.mixed import Mixed
from simstudy.model.population import MOMENT_READERS
from simstudy.report.csv_file import write_csv

if TYPE_CHECKING:
    from simstudy.api.fitting import Fitted

STUDY = """\
# How well would this test's parameters be recovered, and by how many persons? `simstudy run` answers that.
name: {name}-sample-size
replications: 100
conditions:
{conditions}
"""
SIZES = [250, 500, 1000, 2000]


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Remove it or choose another name.")


def save_fit(fitted: Fitted, folder: Path) -> None:
    from simstudy.api.reports import save_fit_figures

    require_empty(folder)
    scores = fitted.score_table
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(scores, folder / "scores.csv")
    if fitted.result.estimates is None:
        return
    write_csv(fitted.parameters, folder / "parameters.csv")
    if keys := key_table(fitted.data.items, fitted.data.names):
        write_csv(pd.DataFrame(keys).convert_dtypes(), folder / "key.csv")
    lines = (f"  {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in _conditions(fitted, folder).items())
    name = re.sub(r"\W+", "-", folder.resolve().name).strip("-")[:80] or "test"
    (folder / "study.yaml").write_text(STUDY.format(name=name, conditions="\n".join(lines)), encoding="utf-8")
    save_fit_figures(fitted, folder / "figures")


def _conditions(fitted: Fitted, folder: Path) -> dict[str, Any]:
    model, items = fitted.settings.model, fitted.data.items
    conditions: dict[str, Any] = {}
    if isinstance(model, Mixed):
        members = [
            _structure(m, folder) | _described(m, [items[n] for n in own]) for m, own in model.sections(len(items))
        ]
        conditions["model"] = {"each": [members[number] for number in model.pattern]}
    else:
        conditions = _structure(model, folder) | _described(model, list(items))
    for name, present in (("key", items[0].key), ("design", items[0].traits)):
        conditions |= {name: {"file": "key.csv"}} if present and name in model.item_settings else {}
    if len(model.traits) > 1 and model.moments().get("correlation", 0.0) is not None:
        conditions["correlation"] = model.moments().get("correlation", 0.0)
    if model.absolute_trait and None not in (moments := [model.moments()[key] for key in ("xi_mean", "xi_variance")]):
        conditions[model.absolute_trait] = {"dist": "normal", "mean": moments[0], "sd": (moments[1] or 1) ** 0.5}
    return conditions | {"parameters": {"file": "parameters.csv"}, "N": SIZES}


def _structure(model: Model, folder: Path) -> dict[str, Any]:
    structure = {key: value for key, value in model.content().items() if key not in MOMENT_READERS}
    if "rank_scores" in structure:
        structure["rank_scores"] = [structure["rank_scores"]]  # A bare list would be a factor.
    for code in (code for code in model.codes if code.place):
        structure["model"] = Path(os.path.relpath(code.place, folder.resolve())).with_name(code.name).as_posix()
    return structure


def _described(model: Model, items: list[Item]) -> dict[str, Any]:
    """Return what neither the table nor the key tells."""
    found = {}
    if not model.counts_categories and model.kind in ("ordered", "attempts") and "options" in model.item_settings:
        found["options"] = [item.options or model.item_settings["options"] for item in items]
    if any(item.kind == "attempts" and item.categories < item.options for item in items):
        found["attempts"] = [item.categories - 1 for item in items]
    if any(item.kind == "graded" for item in items):
        found["categories"] = [item.categories if item.kind == "graded" else 2 for item in items]
    return {key: own[0] if len(set(own)) == 1 else {"each": own} for key, own in found.items()}
