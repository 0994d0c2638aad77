"""A fit as a table to read: a row for each item, below the statistics of the whole."""

from html import escape
from typing import Any

import numpy as np

from simstudy.api.dif_summary import dif_sections
from simstudy.api.fit_results import FitResults
from simstudy.api.population_summary import population_sections
from simstudy.api.score_tables import known_lines
from simstudy.arrays import MISSING, answer_patterns
from simstudy.diagnose.key_check import KEY_VERDICTS
from simstudy.diagnose.premises import DEPENDENT_PAIRS
from simstudy.errors import InputError, listing
from simstudy.report.terminal import cell_text, text_table
from simstudy.traits.extended import Extended

LABELS = ("item", "group", "index")
ALL_GROUPS = "(all)"
DIFFICULTY = "b"
USUAL_FOR_RASCH = {"infit": "infit", "outfit": "outfit", "q3_star": "Q3*"}
ITEM_STATISTICS = (
    ("infit", "infit", 2),
    ("outfit", "outfit", 2),
    ("S-X2", "s_x2", 2),
    ("df", "s_x2_df", 1),
    ("p", "s_x2_p", 3),
)
"""Each has its title, its name and its decimals."""
WIDEST = 8
"""With more values than this, an item gets a row for each option."""
MOST_TESTED_ITEMS = 60
MOST_TESTED_CATEGORIES = 600
MOST_TESTED_PATTERNS = 5000
"""Of missing responses. Beyond these sizes, tests of fit can take many seconds, so they wait to be asked for."""


def summary_text(fitted: FitResults) -> str:
    head, table, notes = _summary(fitted)
    body = text_table(table[0], table[1:], sum(title in LABELS for title in table[0])) if table else ""
    return "\n\n".join(
        filter(None, ["\n".join(head), body, *population_sections(fitted), "\n".join(notes), *dif_sections(fitted)])
    )


def summary_html(fitted: FitResults) -> str:
    head, table, notes = _summary(fitted)
    above, below = (f"<p>{'<br>'.join(map(escape, lines))}</p>" for lines in (head, notes))
    rows = [_html_row(row, "th" if number == 0 else "td") for number, row in enumerate(table)]
    sections = "".join(f"<pre>{escape(section)}</pre>" for section in population_sections(fitted))
    dif = "".join(f"<pre>{escape(section)}</pre>" for section in dif_sections(fitted))
    return f"{above}<table>{''.join(rows)}</table>{sections}{below}{dif}"


def _html_row(cells: list[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _summary(fitted: FitResults) -> tuple[list[str], list[list[str]], list[str]]:
    model, estimates = fitted.settings.model, fitted.result.estimates
    settings = {k: v for k, v in model.content().items() if k not in ("model", "members", "pattern")}
    testlets = settings.pop("testlets", None)
    structure = "".join(f", {key} {value}" for key, value in settings.items())
    structure += f", {max(testlets)} testlets" if testlets else ""
    head = [f"{model.name}{structure}: {fitted.n_persons:,} persons, {len(fitted.data.items)} items; {fitted.status}"]
    if fitted.message:
        head[0] += f": {fitted.message}"
    if fitted.divergences is not None:
        head[0] += f"; {fitted.iterations:,} draws, {fitted.divergences} divergent"
    if estimates is None:
        return head, [], []
    head += known_lines(fitted)
    criteria = f"log-likelihood {fitted.log_likelihood:.3f}, AIC {fitted.aic:.2f}, BIC {fitted.bic:.2f}"
    if not fitted.result.administered:
        criteria = "no likelihood" if np.isnan(fitted.log_likelihood) else criteria
        head.append(f"{fitted.n_parameters} parameters, {criteria}")
    rows = fitted.parameter_rows()
    found, absences = _statistics(fitted) if fitted.with_errors else ({}, [])
    overall = []
    if "m2star" in found:
        p = f", p {found['m2star_p']:.3f}" if "m2star_p" in found else ""
        overall.append(f"{_m2_title(fitted)} {found['m2star']:.2f} on {found['m2star_df']:.0f} df{p}")
    overall += [f"{name.upper()} {found[name]:.3f}" for name in ("rmsea", "srmsr", "cfi", "tli") if name in found]
    overall += [f"Q3* {found['q3_star']:.3f}"] if "q3_star" in found else []
    if overall:
        head.append(", ".join(overall))
    if "reliability" in found:
        head.append("reliability " + ", ".join(f"{t} {value:.3f}" for t, value in found["reliability"].items()))
        if fitted.result.scores and (unscored := fitted.result.scores.runaway.any(axis=1).sum()):
            head[-1] += f" (without the {unscored:,} with no finite score)"
    # Effects of covariates and a density's shape have sections of their own.
    distribution = estimates.bound_model.distribution
    moments = (distribution.normal if isinstance(distribution, Extended) else distribution).columns
    of_moments = [row for row in rows if row["item"] is None and row["parameter"] in moments]
    for group in fitted.group_names or [None]:
        of_traits = [f"{_title(row)} {_cell(row)}" for row in of_moments if row.get("group") == group]
        if group:
            head.append(f"group {group}: {', '.join([f'{fitted.group_sizes[group]:,} persons', *of_traits])}")
        elif of_traits:
            head.append(", ".join(of_traits))
    if fitted.result.administered:  # The bank is long, and the user gave it.
        return head, [], absences
    difficulties = [row for row in fitted.derived_rows() if row["parameter"] == DIFFICULTY]
    of_items = [row for row in rows if row["item"] is not None] + difficulties
    return head, _by_item(_without_copies(of_items, fitted), found), _notes(fitted, rows + difficulties) + absences


def _statistics(fitted: FitResults) -> tuple[dict[str, Any], list[str]]:
    """Return the statistics that exist, and a line for each reason why others do not."""
    found: dict[str, Any] = {}
    m2, blank = _m2_title(fitted), {}
    titles = {"m2star": m2, "m2star_p": f"{m2} p-value", "rmsea": "RMSEA", "srmsr": "SRMSR", "cfi": "CFI", "tli": "TLI"}
    titles |= {"s_x2": "S-X2", "s_x2_p": "S-X2 p-values"}
    if _by_least_squares(fitted):
        titles = {name: titles[name] for name in ("m2star", "m2star_p", "rmsea")}
    if fitted.result.administered:
        titles = {}
    slow = _too_slow(fitted) if titles else ""
    quick, model = {"reliability": "reliability"}, fitted.settings.model
    if titles and model.in_logits and len(model.traits) == 1:
        quick |= USUAL_FOR_RASCH
    for name, title in (quick | ({} if slow else titles)).items():
        if name.endswith("_p") and name.removesuffix("_p") not in found:
            continue
        try:
            found[name] = fitted.statistic(name)
        except InputError as error:
            blank[title] = str(error).removeprefix(f"{name} is undefined: ")
    found |= {f"{test}_df": fitted.statistic(f"{test}_df") for test in ("m2star", "s_x2") if test in found}
    if fitted.result.stand_in and found.pop("m2star_p", None) is not None:
        blank[titles["m2star_p"]] = f"{DEPENDENT_PAIRS}."
    if "s_x2" in found and (untested := found["s_x2"].index[found["s_x2"].isna()].tolist()):
        blank[f"S-X2 for {', '.join(untested)}"] = "no degrees of freedom are left."
    if slow:
        blank["tests of fit"] = f"they can be slow with {slow}. In Python, fit.statistic gives them."
    lines = []
    for reason in dict.fromkeys(blank.values()):
        affected = [title for title in blank if blank[title] == reason]
        lines.append(f"No {listing(affected, 'or')}: {reason}")
    return found, lines


def _too_slow(fitted: FitResults) -> str:
    items = fitted.data.items
    if len(fitted.settings.model.traits) > 2 and not _by_least_squares(fitted):
        return "more than two traits"
    if len(items) > MOST_TESTED_ITEMS or sum(item.categories for item in items) > MOST_TESTED_CATEGORIES:
        return f"more than {MOST_TESTED_ITEMS} items or {MOST_TESTED_CATEGORIES} categories"
    if len(answer_patterns(fitted.data.responses != MISSING)[0]) > MOST_TESTED_PATTERNS:
        return f"more than {MOST_TESTED_PATTERNS:,} patterns of missing responses"
    return ""


def _by_least_squares(fitted: FitResults) -> bool:
    return fitted.settings.method.name == "uls" and not fitted.result.stand_in


def _m2_title(fitted: FitResults) -> str:
    if _by_least_squares(fitted):
        return "adjusted chi-square"
    return "M2" if max(item.categories for item in fitted.data.items) == 2 else "M2*"


def _title(row: dict[str, Any]) -> str:
    return f"{row['parameter']}{'' if row['index'] is None else row['index']}"


def _cell(row: dict[str, Any]) -> str:
    mark = "!" if row["flag"] == "runaway" else ""
    return cell_text(row["estimate"]) + mark + ("" if np.isnan(row["se"]) else f" ({row['se']:.3f})")


def _without_copies(rows: list[dict[str, Any]], fitted: FitResults) -> list[dict[str, Any]]:
    """Show an item once if it is equal in all groups, and leave the groups out if every item is."""
    if not fitted.group_names:
        return rows
    by_item: dict[str, dict[str, list[dict[str, Any]]]] = {name: {} for name in fitted.data.item_names}
    for row in rows:
        by_item[row["item"]].setdefault(row["group"], []).append(row)
    shown = []
    for groups in filter(None, by_item.values()):
        if len(groups) > 1 and len({tuple(map(_cell, of_group)) for of_group in groups.values()}) == 1:
            label = ALL_GROUPS if len(groups) == len(fitted.group_names) else listing(groups, most=3)
            groups = {label: next(iter(groups.values()))}
        shown += [row | {"group": group} for group, of_group in groups.items() for row in of_group]
    if all(row["group"] == ALL_GROUPS for row in shown):
        return [{key: value for key, value in row.items() if key != "group"} for row in shown]
    return shown


def _by_item(rows: list[dict[str, Any]], found: dict[str, Any]) -> list[list[str]]:
    by_option = len(set(map(_title, rows))) > WIDEST
    labels = [label for label in LABELS if label in rows[0] and (by_option or label != "index")]
    firsts = {row["item"]: row["index"] for row in reversed(rows) if row["index"] is not None}
    lines: dict[tuple[str, ...], dict[str, str]] = {}
    for row in rows:
        index = firsts.get(row["item"], "") if row["index"] is None else row["index"]
        key = tuple(str(index) if label == "index" else row[label] for label in labels)
        lines.setdefault(key, {})[row["parameter"] if by_option else _title(row)] = _cell(row)
    titles = list(dict.fromkeys(title for cells in lines.values() for title in cells))
    for title, name, digits in ITEM_STATISTICS:
        if name in found:
            titles.append(title)
            whole = (found[name].dropna() % 1 == 0).all() and title == "df"
            for item, cells in {key[0]: cells for key, cells in reversed(lines.items())}.items():
                cells[title] = cell_text(found[name].get(item), 0 if whole else digits)
    body = [[*key, *(cells.get(title, "") for title in titles)] for key, cells in lines.items()]
    return [[*labels, *titles], *body]


def _notes(fitted: FitResults, rows: list[dict[str, Any]]) -> list[str]:
    estimates, notes = fitted.result.estimates, []
    assert estimates
    if not estimates.parameters.count:
        notes.append("Every value was given, and none estimated.")
    elif estimates.posterior:
        notes.append("Posterior means, with their SDs in brackets.")
        if DIFFICULTY in estimates.bound_model.derived_labels.name:
            notes.append(f"{DIFFICULTY} follows from the other means.")
    elif fitted.with_errors and estimates.why_no_errors:
        notes.append(f"No standard errors: {estimates.why_no_errors}.")
    elif fitted.with_errors and fitted.converged and np.isnan(estimates.covariance).all():
        notes.append("The information matrix is singular, so these data do not identify the model.")
    elif fitted.with_errors:
        notes.append("Standard errors are in brackets.")
    if any(row["flag"] == "runaway" for row in rows):
        notes.append("!: a runaway estimate, which these data do not determine.")
    if unanswered := np.array(fitted.data.item_names)[fitted.data.responses.max(axis=0) == MISSING].tolist():
        notes.append(f"Nobody answered {', '.join(unanswered)}.")
    verdicts: dict[str, list[str]] = {}
    for row in rows:
        verdicts.setdefault(row.get("key_check", ""), []).append(f"{row['item']} {_title(row)}")
    if against := verdicts.get(KEY_VERDICTS[-1]):
        notes.append(f"These slopes go against the key: {', '.join(dict.fromkeys(against))}.")
    return notes
