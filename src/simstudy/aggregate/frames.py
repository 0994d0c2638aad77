"""A folder's records as tables for users."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from simstudy.aggregate.summary import read_cell
from simstudy.estimate.result import Status
from simstudy.metrics.whole_fit import CRITERIA
from simstudy.model.form import NO_INDEX
from simstudy.replicate.record import Flag
from simstudy.store.manifest import Manifest, records_folder
from simstudy.store.records import read_records


def replications_frame(folder: Path, manifest: Manifest) -> pd.DataFrame:
    frames = []
    for cell in manifest.cells:
        for outcome in read_cell(folder, manifest, cell):
            scalars = outcome.records.scalars
            criteria = {name: criterion(scalars) for name, criterion in CRITERIA.items()}
            frames.append(pd.DataFrame({**cell.levels, "fit": outcome.fit.label, **scalars, **criteria}))
    return pd.concat(frames, ignore_index=True)


def nested_frame(folder: Path, manifest: Manifest, name: str) -> pd.DataFrame:
    """Return every row of the records' `estimates` or `scores`."""
    frames = []
    for cell in manifest.cells:
        for outcome in read_cell(folder, manifest, cell, [name]):
            table = outcome.records.nested(name)
            labels = {key: outcome.records.scalars[key][table.record] for key in ("replication", "status")}
            frames.append(pd.DataFrame({**cell.levels, "fit": outcome.fit.label, **labels, **table.texts()}))
    frame = pd.concat(frames, ignore_index=True)
    frame["flag"] = np.array([flag.name.lower() if flag else "" for flag in Flag])[frame["flag"]]
    if "index" in frame:
        frame["index"] = frame["index"].astype("Int64").mask(frame["index"] == NO_INDEX)
    return frame


def status_frame(folder: Path, manifest: Manifest) -> pd.DataFrame:
    """Count each fit's records: `done` includes `failed`, which `failures` breaks down."""
    rows = []
    for cell in manifest.cells:
        series = [fit.series for fit in cell.fits]
        records = read_records(records_folder(folder, cell.data), series, manifest.replications, ["status"])
        for fit in cell.fits:
            statuses = records[fit.series].scalars["status"]
            failures = Counter(statuses[statuses != Status.CONVERGED].tolist())
            rows.append(
                cell.levels
                | {
                    "fit": fit.label,
                    "done": len(statuses),
                    "missing": manifest.replications - len(statuses),
                    "failed": failures.total(),
                    "failures": ", ".join(f"{count} {status}" for status, count in failures.most_common()),
                }
            )
    return pd.DataFrame(rows)
