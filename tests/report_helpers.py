"""Small studies that the tests of checks and reports share."""

import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import simstudy
from simstudy.runs.store.files import add_file

CROSSED = {
    "replications": 12,
    "keep_scores": True,
    "conditions": {"model": "2pl", "N": [150, 400], "J": [6, 10]},
    "fit": ["2pl", "1pl"],
    "agreement": "2pl",
    "metrics": [
        *("bias", "rmse", "correlation", "coverage", "aic", "selected_aic", "convergence_rate"),
        {"metric": "rmse", "by": "theta", "bands": 3},
        {"metric": "power", "parameter": "a", "above": 0.5, "include_fixed": True},
    ],
}


def run(spec, folder):
    return simstudy.run(spec, folder, workers=1, quiet=True)


def rewritten(results, folder, change):
    """Copy a run, with `change` applied to each table of records."""
    shutil.copytree(results.folder, folder)
    for path in list(folder.rglob("*.parquet")):
        sink = pa.BufferOutputStream()
        pq.write_table(change(pq.read_table(path)), sink)
        add_file(path.parent, sink.getvalue().to_pybytes())
        path.unlink()
    return simstudy.load(folder)


def steeper(factor):
    """Return the change that multiplies every estimated slope."""

    def change(table):
        lists = table["estimates"].combine_chunks()
        fields = {field.name: lists.values.field(field.name) for field in lists.type.value_type}
        scale = pc.if_else(pc.equal(fields["parameter"], "a"), factor, 1.0)
        fields["estimate"] = pc.multiply(fields["estimate"], scale)
        rows = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        place = table.column_names.index("estimates")
        return table.set_column(place, "estimates", pa.ListArray.from_arrays(lists.offsets, rows))

    return change


def failing(series, replications):
    """Return the change by which some replications of some series did not converge."""

    def change(table):
        rows = zip(*(table[name].to_pylist() for name in ("series", "replication", "status")), strict=True)
        statuses = ["not-converged" if key in series and n in replications else status for key, n, status in rows]
        return table.set_column(table.column_names.index("status"), "status", pa.array(statuses))

    return change


def series_of(results, label):
    return {fit.series for cell in results.manifest.cells for fit in cell.fits if fit.label == label}


def unfinished(table):
    return table.filter(pc.less_equal(table["replication"], 9))
