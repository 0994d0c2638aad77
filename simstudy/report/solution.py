"""The answers of `solve` as sentences and as tables."""

from typing import Any

import pandas as pd

from simstudy.report.formats import Grid
from simstudy.report.wording import headings, label_text, listing, metric_name, parameter_name, sentence_case
from simstudy.runs.store.solutions import Finish, Point, Solution, Solved, TargetCurve

_ROW_LABELS = ("group", "item", "index", "band")


def answers(solved: Solved) -> list[str]:
    """Return a few sentences for each solution."""
    if not solved.solutions:
        return ["There is no answer, since no fit of this study gives the metric of a target."]
    lines = []
    for solution in solved.solutions:
        case = case_name(solved, solution)
        lines.append(f"{case}: {answer(solved, solution)}" if case else answer(solved, solution))
    return lines


def case_name(solved: Solved, solution: Solution) -> str:
    """Name what tells a solution from the others."""
    names = [headings(solution.levels, solution.levels.values())]
    if len({each.fit for each in solved.solutions}) > 1:
        names.append(f"fit {solution.fit}")
    return ", ".join(filter(None, names))


def answer(solved: Solved, solution: Solution) -> str:
    if solution.finish is Finish.OPEN:
        return f"The search for {solved.unknown} is unfinished."
    unknown, worst, wanted = solved.unknown, solution.targets[0], listing(map(_demand, solution.targets))
    span = f"from {number(solved.low)} to {number(solved.high)}"
    if solution.finish is Finish.UNDEFINED:
        said = [f"There is no answer, since {_row_name(worst)} is blank for {unknown} {span}: {worst.why_blank}."]
    elif solution.finish is Finish.UNREACHABLE:
        said = [f"There is no {unknown} {span} at which {wanted}."]
        if best := _shown(solution):
            estimate = f"{best.estimate:#.3g} (95% interval {best.low:#.3g} to {best.high:#.3g})"
            said.append(f"At best {_row_name(worst)} was {estimate}, at {unknown} = {number(best.at)}.")
    elif solution.finish is Finish.AT_LOWER_END:
        said = [f"Already at the lower end of the range, {unknown} = {number(solved.low)}, {wanted}."]
        if solution.high != solution.value:
            said.append(f"It does so narrowly: the least {unknown} has the 95% interval {interval(solved, solution)}.")
    else:
        found = f"{unknown} = {number(solution.value)} (95% interval {interval(solved, solution)})"
        said = [f"{found} is the least at which {wanted}."]
        if len(solution.targets) > 1 or worst.worst_of:
            said.append(f"{sentence_case(_row_name(worst))} is the last to get there.")
    return " ".join([*said, *solution.notes])


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.12g}"


def interval(solved: Solved, solution: Solution) -> str:
    high = f"over {number(solved.high)}" if solution.high is None else number(solution.high)
    return "" if solution.value is None else f"{number(solution.low)} to {high}"


def quantity(target: TargetCurve) -> str:
    """Name a target's metric, such as `RMSE of a`."""
    labels, name = target.labels, metric_name(target.labels["metric"])
    if "parameter" in labels:
        name += f" of {parameter_name(labels['parameter'])}"
    if "detail" in labels:
        name += f" ({label_text('detail', labels['detail'])})"
    return name


def which_row(target: TargetCurve, keys: list[str] | tuple[str, ...] = _ROW_LABELS) -> str:
    """Name the item, group or band of a target's worst row, such as `item 7`."""
    chosen = [key for key in keys if key in target.labels]
    names = (label_text(key, target.labels[key]) if key == "band" else f"{key} {target.labels[key]}" for key in chosen)
    return ", ".join(names)


def _row_name(target: TargetCurve) -> str:
    which = which_row(target)
    return f"the {quantity(target)} for {which}" if which else f"the {quantity(target)}"


def _demand(target: TargetCurve) -> str:
    """Such as `the RMSE of a is at most 0.15 for every item`."""
    if target.at_least is not None and target.at_most is not None:
        limits = f"between {target.at_least:g} and {target.at_most:g}"
    else:
        limits = f"at most {target.at_most:g}" if target.at_least is None else f"at least {target.at_least:g}"
    every = [f"every {key}" for key in _ROW_LABELS if key in target.worst_of]
    scope = listing(
        filter(None, [which_row(target, [key for key in _ROW_LABELS if key not in target.worst_of]), *every])
    )
    return f"the {quantity(target)} is {limits}" + (f" for {scope}" if scope else "")


def _all_demands(solved: Solved) -> str:
    demands = (_demand(target) for solution in solved.solutions for target in solution.targets)
    return listing(dict.fromkeys(demands)) or "the targets are met"


def _shown(solution: Solution) -> Point | None:
    points = solution.targets[0].points if solution.targets else []
    return next((point for point in points if point.at == solution.shown_at), None)


def solution_frame(solved: Solved) -> pd.DataFrame:
    """Return what solution.csv holds."""
    rows: list[dict[str, Any]] = []
    for solution in solved.solutions:
        best = _shown(solution) if solution.finish is Finish.UNREACHABLE else None
        rows.append(
            solution.levels
            | {"fit": solution.fit, "value": solution.value, "low": solution.low, "high": solution.high}
            | {"outcome": str(solution.finish), "replications": solution.replications}
            | {"best": best and best.estimate, "best_at": best and best.at, "note": answer(solved, solution)}
        )
    values = ["value", "low", "high", "best_at"]
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=["fit", *values, "best"])
    frame = frame.astype(dict.fromkeys([*values, "best"], float))
    return frame.astype(dict.fromkeys(values, "Int64")) if solved.is_whole else frame


def solution_grid(solved: Solved, caveats: list[str]) -> Grid:
    solutions = solved.solutions
    factors = list(solutions[0].levels) if solutions else []
    header = [(solved.unknown, 1), ("95% interval", 1), ("Replications", 1)]
    names_fits = len({solution.fit for solution in solutions}) > 1
    stubs, entries = [], []
    for solution in solutions:
        levels = list(map(str, solution.levels.values()))
        stubs.append([*levels, solution.fit] if names_fits else levels)
        value = number(solution.value) or str(solution.finish)
        if solution.finish is Finish.AT_LOWER_END:
            value += " or less"
        entries.append([value, interval(solved, solution), f"{solution.replications:,}"])
    notes = [*caveats, f"{solved.unknown} was searched from {number(solved.low)} to {number(solved.high)}."]
    notes.append("The intervals show the Monte Carlo error. The replications are those of all values that were tried.")
    for solution in solutions:
        case = case_name(solved, solution)
        notes += [f"{case}: {note}" if case else note for note in solution.notes]
    caption = f"The least {solved.unknown} at which {_all_demands(solved)}"
    return Grid("solution", caption, [*factors, "Fit"] if names_fits else factors, [header], stubs, entries, notes)


def search_method(solved: Solved) -> str:
    """Describe the search for a paper's methods."""
    unknown = solved.unknown
    return (
        f"We searched {unknown} from {number(solved.low)} to {number(solved.high)} for the least at which "
        f"{_all_demands(solved)}. After a scan of that range, replications were added in stages around the "
        f"current answer, with the aim of a 95% Monte Carlo interval within {100 * solved.within:g}% of it. The answer "
        f"and its interval were read off a local quadratic regression of each transformed metric on log {unknown}."
    )
