"""A folder's records as tables for users."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from simstudy.aggregate.summary import read_cell
from simstudy.arrays import Ints
from simstudy.estimate.result import Status
from simstudy.metrics.record import Flag
from simstudy.metrics.whole_fit import CRITERIA
from simstudy.model.bound import NO_INDEX
from simstudy.runs.store.files import OnDamage, refuse_damaged
from simstudy.runs.store.manifest import Manifest, records_folder
from simstudy.runs.store.records import read_records

MOST_GAPS = 4


def replications_frame(folder: Path, manifest: Manifest) -> pd.DataFrame:
    frames = []
    for cell in manifest.cells:
        for outcome in read_cell(folder, manifest, cell):
            scalars = outcome.records.scalars
            criteria = {name: criterion(scalars) for name, criterion in CRITERIA.items()}
            frames.append(pd.DataFrame({**cell.levels, "fit": outcome.fit.label, **scalars, **criteria}))
    return pd.concat(frames, ignore_index=True)


def nested_frame(folder: Path, manifest: Manifest, name: str) -> pd.DataFrame:
    """Return every row of the records' `estimates` or `scores`. A value that all groups share has an empty group."""
    frames, has_groups = [], any(fit.groups for cell in manifest.cells for fit in cell.fits)
    for cell in manifest.cells:
        for outcome in read_cell(folder, manifest, cell, [name]):
            table = outcome.records.nested(name)
            labels = {key: outcome.records.scalars[key][table.record] for key in ("replication", "status")}
            columns = table.texts()
            groups = columns.pop("group")
            if has_groups:
                columns = {"group": np.array(["", *outcome.fit.groups], object)[groups]} | columns
            frames.append(pd.DataFrame({**cell.levels, "fit": outcome.fit.label, **labels, **columns}))
    frame = pd.concat(frames, ignore_index=True)
    frame["flag"] = np.array([flag.name.lower() if flag else "" for flag in Flag])[frame["flag"]]
    if "index" in frame:
        frame["index"] = frame["index"].astype("Int64").mask(frame["index"] == NO_INDEX)
    return frame


def status_frame(folder: Path, manifest: Manifest, on_damage: OnDamage = refuse_damaged) -> pd.DataFrame:
    """Count each fit's records: `done` includes `failed`, which `failures` breaks down.

    If any fit was turned round to point the way of the truth, `reflected` counts those.
    """
    rows = []
    for cell in manifest.cells:
        series = [fit.series for fit in cell.fits]
        records = read_records(records_folder(folder, cell.data), series, cell.replications, ["reflected"], on_damage)
        for fit in cell.fits:
            statuses, numbers = (records[fit.series].scalars[name] for name in ("status", "replication"))
            failures = Counter(statuses[statuses != Status.CONVERGED].tolist())
            counts = {
                "fit": fit.label,
                "done": len(statuses),
                "missing": cell.replications - len(statuses),
                "failed": failures.total(),
                "failures": ", ".join(f"{count} {status}" for status, count in failures.most_common()),
                "reflected": int(np.nansum(records[fit.series].scalars["reflected"])),
                "gaps": _gaps(numbers, cell.replications),
            }
            rows.append(cell.levels | counts | ({"precision": cell.target} if manifest.precision else {}))
    status = pd.DataFrame(rows)
    return status if status["reflected"].any() else status.drop(columns="reflected")


def _gaps(numbers: Ints, replications: int) -> str:
    """Spell out the first few runs of missing replications."""
    edges = np.concatenate([[0], numbers, [replications + 1]])
    starts = np.flatnonzero(np.diff(edges) > 1)
    runs = [(edges[start] + 1, edges[start + 1] - 1) for start in starts[:MOST_GAPS]]
    spelled = [f"{first}-{last}" if last > first else f"{first}" for first, last in runs]
    return ", ".join([*spelled, "..."] if len(starts) > MOST_GAPS else spelled)
