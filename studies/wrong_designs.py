"""Show that each paper's check can fail: run a part of its study as published, and again with a wrong design.

The wrong run must have a row that differs, so that its smallness alone is not the cause. The right run must have none.
"""

import argparse
import sys
import tempfile
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import yaml

import simstudy

STUDIES = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Trial:
    fault: str
    change: dict
    """Laid over the spec to make the fault."""
    replications: int
    cell: dict = field(default_factory=dict)
    """The one level that is run of each of these factors."""
    fits: tuple = ()
    """The labels of the fits that are run; by default all."""


def conditions(**settings):
    return {"conditions": settings}


def baseline_level(factor, level, **settings):
    return {"vary": {factor: {"levels": {level: settings}}}}


SKEW_NORMAL = {"dist": "skew-normal", "location": -1.222634, "scale": 1.579504, "shape": 4}
TRIALS = {
    "multiple-attempts/selection": Trial(
        "slopes from 0.44 to 0.75", conditions(a={"dist": "uniform", "low": 0.44, "high": 0.75}), 20, {"N": 4000}
    ),
    "multiple-attempts/item-recovery": Trial(
        "slopes from 0.2 to 0.4", baseline_level("a", "high", low=0.2, high=0.4), 4
    ),
    "multiple-attempts/person-recovery": Trial(
        "abilities with a mean of 0.3",
        baseline_level("theta", "normal", mean=0.3),
        8,
        {"theta": "normal", "a": "high", "b": "all", "attempts": 4},
    ),
    "multiple-response/booklets": Trial(
        "slopes from lognormal(-2, 0.5)", conditions(a={"meanlog": -2}), 8, fits=("MRM-LD",)
    ),
    "multiple-response/recovery": Trial(
        "slopes from lognormal(-0.5, 0.5)",
        conditions(a={"meanlog": -0.5}),
        10,
        {"item_type": "mtf", "options": 5, "J": 10, "N": 500},
        ("MRM-LD",),
    ),
    "multiple-response/no-dependence": Trial(
        "options that depend on each other",
        conditions(model="mrm-ld", a_star=0.5),
        10,
        {"item_type": "mtf", "N": 250},
        ("MRM-LD",),
    ),
    "multiple-response/misspecification": Trial(
        "slopes from 2 to 4",
        conditions(generator={"levels": {"GRM-PS": {"a": {"low": 2, "high": 4}}}}),
        3,
        {"generator": "GRM-PS"},
        ("MRM", "GRM-PS"),
    ),
    "omissions/recovery": Trial("a mean of -1 for c0", conditions(c0={"mean": {15: -1}}), 2, {"omitted": 15}),
    "forced-choice/recovery": Trial(
        "slopes with a mean of 0.9",
        conditions(a={"mean": {"medium": 0.9}}),
        5,
        {"format": "triplet", "direction": "mixed", "slope": "medium"},
    ),
    "forced-choice/comparison": Trial(
        "data from the Triplet-2PLM", conditions(model="rank-2pl"), 3, fits=("MGPPM", "Triplet-2PLM")
    ),
    "forced-choice/mcmc": Trial(
        "slopes with a mean of 0.7",
        conditions(a={"mean": {"medium": 0.7}}),
        4,
        {"direction": "mixed", "slope": "medium"},
    ),
    "sequential-choice/dic": Trial("4,000 examinees", conditions(N=4000), 5, fits=("1D-NRM",)),
    "other-authors/chalmers-adaptive": Trial("no guessing", conditions(g=0), 20, {"J": 100}),
    "other-authors/schroeders-gnambs-rasch": Trial(
        "abilities with a mean of 0.3", conditions(theta={"dist": "normal", "mean": 0.3}), 100, {"N": 300}
    ),
    "other-authors/schroeders-gnambs-regression": Trial(
        "a correlation of 0.7",
        conditions(covariates={"criterion": {"effect": 0.7}}, theta={"sd": 0.714}),
        30,
        {"items_per_person": 30, "N": 400},
    ),
    "other-authors/schroeders-gnambs-two-traits": Trial(
        "a correlation of -0.85", conditions(correlation=-0.85), 100, {"N": 300}
    ),
    "other-authors/zimmer-dif": Trial(
        "DIF in the slope alone",
        conditions(groups={"second": {"shift": {"d": 0}}}),
        60,
        {"J": 10, "effect": "small", "N": 3000},
    ),
    "other-authors/zimmer-slopes": Trial(
        "a skew-normal trait in place of the normal one",
        conditions(shape={"levels": {"normal": {"theta": SKEW_NORMAL}}}),
        100,
        {"shape": "normal", "J": 10, "effect": "none", "N": 3000},
    ),
}


def overlaid(spec, change):
    if not (isinstance(spec, dict) and isinstance(change, dict)):
        return change
    return spec | {key: overlaid(spec.get(key), part) for key, part in change.items()}


def part_of_spec(name, trial):
    path = STUDIES / f"{name}.yaml"
    spec = yaml.safe_load(path.read_bytes())
    for key in ("tables", "figures", "anova", "agreement"):
        spec.pop(key, None)
    if trial.fits:
        spec["fit"] = [fit for fit in spec["fit"] if fit["label"] in trial.fits]
    cells = simstudy.Study.read(path).cells
    others = [{factor: list({cell.levels[factor] for cell in cells} - {level})} for factor, level in trial.cell.items()]
    return spec | {"replications": trial.replications, "exclude": [*spec.get("exclude", []), *others]}


def part_of_paper(name, trial):
    """Return the published rows that speak of nothing but the cells and fits that are run."""
    rows = pd.read_csv(STUDIES / f"{name}.published.csv", dtype=str, keep_default_na=False)
    for factor, level in trial.cell.items():
        rows = rows[rows[factor] == str(level)]
    if trial.fits:
        rows = rows[rows["fit"].isin(trial.fits)]
    if "versus" in rows:
        rows = rows[rows["versus"].isin(["", *trial.fits]) & (rows["metric"] != "agreement")]
    return rows


def check_both(name, workers=1):
    """Return the checks of the right design and of the wrong one."""
    trial = TRIALS[name]
    right = part_of_spec(name, trial)
    with tempfile.TemporaryDirectory() as folder, chdir((STUDIES / name).parent):
        paper = Path(folder, "published.csv")
        part_of_paper(name, trial).to_csv(paper, index=False)
        return [
            simstudy.check(simstudy.run(spec, Path(folder, design), workers=workers, quiet=True), paper)
            for design, spec in (("right", right), ("wrong", overlaid(right, trial.change)))
        ]


def count_differing(check):
    return int((check.verdicts["verdict"] == "differs").sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(TRIALS)}; by default all")
    parser.add_argument("--workers", type=int, default=2, help="by default 2")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in TRIALS]:
        parser.error(f"there is no study {unknown[0]}. Choose from {', '.join(TRIALS)}.")
    print("| study | wrong design | replications | rows | differ when right | differ when wrong |")
    print("|---|---|--:|--:|--:|--:|")
    caught = []
    for name in given.names or TRIALS:
        trial, checks = TRIALS[name], check_both(name, given.workers)
        right, wrong = map(count_differing, checks)
        row = [name, trial.fault, trial.replications, len(checks[0].verdicts), right, wrong]
        print(f"| {' | '.join(map(str, row))} |", flush=True)
        caught.append(wrong > 0 and right == 0)
    return 0 if all(caught) else 1


if __name__ == "__main__":
    sys.exit(main())
