"""Whether tests and intervals keep their nominal rates.

`python -m benchmarks.calibration` measures the tests and writes calibration.md. It keeps its counts in
calibration.json, so it can be stopped at any time, and goes on from there.
"""

import argparse
import json
import re
import tempfile
from argparse import Namespace
from dataclasses import asdict

import simstudy
from benchmarks.comparison_designs import DIF_TESTS, NESTED_TESTS, comparisons
from benchmarks.fit_designs import GAPS, LIMITS, Run, levels, others
from benchmarks.fit_rates import Tally, extend
from benchmarks.person_designs import PERSON_TESTS, persons
from benchmarks.tools import HERE, markdown

COUNTS, PAGE = HERE / "calibration.json", HERE / "calibration.md"
TESTS = ("m2", "m2star", "s_x2", "stone", "ld_x2", "ppp")
TABLES = {
    "level": (("model", "method", "data"), TESTS),
    "harder": (("design",), TESTS),
    "power": (("design",), TESTS),
    "dif": (("design", "data"), DIF_TESTS),
    "nested": (("design", "data"), NESTED_TESTS),
    "persons": (("design", "data"), PERSON_TESTS),
}
"""The titles of each table's labels, and its tests."""
FEWEST, MOST = 4, 1000
"""Replications of a run, whatever they cost."""
LIMIT_REPLICATIONS = 80
HIGHEST_RATE = 0.07


def measure(arguments: Namespace) -> str:
    """Return the section of the benchmarks page, which is on posterior intervals."""
    rows = []
    for row in _summary(HERE / "coverage.yaml").query("parameter != 'theta'").itertuples():
        what = f"coverage of 95% intervals for `{row.parameter}`" if row.metric == "coverage" else "converged"
        rows.append([f"MRM-LD by `bayes`: {what}", f"{row.value:.1%} ({row.mcse:.1%})", row.n_used])
    return markdown(["measure", "rate (Monte Carlo error)", "replications"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the runs, such as 'level, grm,'")
    parser.add_argument("--seconds", type=float, default=6.0, help="the CPU time that a run may reach in all")
    parser.add_argument("--again", action="store_true", help="forget these runs' counts first")
    arguments = parser.parse_args()
    counts = json.loads(COUNTS.read_text()) if COUNTS.exists() else {}
    runs = [*levels(), *others(), *comparisons(), *persons()]
    if arguments.again:
        counts = {name: count for name, count in counts.items() if not re.search(arguments.only, name)}
    for run in (run for run in runs if re.search(arguments.only, run.name)):
        counts[run.name] = _measured(run, counts.get(run.name, {}), arguments.seconds * run.effort)
        _save(counts, run.name)
    for label in LIMITS:
        for data in GAPS:
            if (name := f"limit, {label}, {data}") not in counts and re.search(arguments.only, name):
                counts[name] = _on_limit(label, data)
                _save(counts, name)
    _write_page(runs, counts)


def _measured(run: Run, so_far: dict, seconds: float) -> dict:
    """Replicate until the time is spent. A run whose tests are all blank ends early."""
    tallies = {test: Tally(**so_far.get(test, {})) for test in run.tests}
    first = tallies[run.tests[0]]
    while first.replications < FEWEST or (
        first.replications < MOST and first.seconds < seconds and any(tally.given for tally in tallies.values())
    ):
        extend(tallies, run.design)
    return {test: asdict(tally) for test, tally in tallies.items()}


def _on_limit(label: str, data: str) -> dict:
    (conditions, fit, parameter), (gaps, missing) = LIMITS[label], GAPS[data]
    spec = {
        "replications": LIMIT_REPLICATIONS,
        "conditions": conditions | gaps | {"omission_rate": missing},
        "fit": fit,
        "metrics": [{"metric": "false_positive_rate", "parameter": parameter}],
    }
    row = _summary(spec).iloc[0]
    return {"rate": float(row["value"]), "mcse": float(row["mcse"]), "replications": int(row["n_used"])}


def _summary(spec):
    with tempfile.TemporaryDirectory() as folder:
        return simstudy.run(spec, folder, workers=1, quiet=True).summary


def _save(counts: dict, newest: str) -> None:
    lines = (f"{json.dumps(name)}: {json.dumps(count)}" for name, count in sorted(counts.items()))
    partial = COUNTS.with_suffix(".partial")
    partial.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    partial.replace(COUNTS)
    print(newest, flush=True)


def _write_page(runs: list[Run], counts: dict) -> None:
    """Replace what lies between each pair of markers on the page."""
    tallies: dict[str, dict[tuple, dict[str, Tally]]] = {table: {} for table in TABLES}
    for run in (run for run in runs if run.name in counts):
        tallies[run.table].setdefault(run.row, {}).update({t: Tally(**c) for t, c in counts[run.name].items()})
    reasons: list[str] = []
    sections = {"overall": _overall(tallies["level"])}
    for table, rows in tallies.items():
        labels, tests = TABLES[table]
        cells = [[*row, *(_cell(found.get(test), reasons, table) for test in tests)] for row, found in rows.items()]
        sections[table] = markdown([*labels, *tests], cells)
    limits = [[label, *(counts.get(f"limit, {label}, {data}") for data in GAPS)] for label in LIMITS]
    sections["limit"] = markdown(
        ["test", *GAPS], [[label, *(_rate(**count) if count else "" for count in found)] for label, *found in limits]
    )
    sections["reasons"] = "\n".join(
        f"{number + 1}. {reason[0].upper()}{reason[1:]}." for number, reason in enumerate(reasons)
    )
    page = PAGE.read_text()
    for name, text in sections.items():
        before, marker, rest = page.partition(f"<!-- begin {name} -->")
        page = f"{before}{marker}\n{text}\n{rest[rest.index('<!-- end -->') :]}"
    PAGE.write_text(page)


def _overall(rows: dict[tuple, dict[str, Tally]]) -> str:
    lines = []
    for test in TESTS:
        every = [(row[-1], found[test]) for row, found in rows.items() if test in found]
        given = [tally for _, tally in every if tally.given]
        by_data = [[tally for data, tally in every if data == wanted and tally.given] for wanted in GAPS]
        means = [
            f"{sum(t.rate for t in some) / len(some):.3f} ({sum(t.mcse**2 for t in some) ** 0.5 / len(some):.3f})"
            if some
            else ""
            for some in by_data
        ]
        lines.append([test, *means, len(given), len(every) - len(given), sum(map(_is_too_high, given))])
    return markdown(["test", *GAPS, "rates", "blanks", "too high"], lines)


def _is_too_high(tally: Tally) -> bool:
    return tally.rate - 2 * tally.mcse > HIGHEST_RATE


def _cell(tally: Tally | None, reasons: list[str], table: str) -> str:
    if tally is None:
        return ""
    note = ""
    if tally.given < 0.9 * tally.replications and tally.reason:
        reason = re.sub(r"(has|only|needs) [\d,]+ ", r"\1 so many ", tally.reason)
        reasons += [reason] * (reason not in reasons)
        note = f"[{reasons.index(reason) + 1}]"
    if not tally.given:
        return f"blank {note}"
    mark = "**" * (table != "power" and _is_too_high(tally))
    return f"{mark}{_rate(tally.rate, tally.mcse, tally.given)}{mark}" + f" of {tally.replications} {note}" * bool(note)


def _rate(rate: float, mcse: float, replications: int) -> str:
    return f"{rate:.3f} ({mcse:.3f}) {replications}"


if __name__ == "__main__":
    main()
