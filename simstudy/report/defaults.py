"""The tables, figures and analyses of a report whose spec names none."""

from simstudy.aggregate.study_findings import StudyFindings, at_breakdown, group_by, varying
from simstudy.metrics.catalogue import METRICS, RECOVERY
from simstudy.metrics.selection import Selection
from simstudy.metrics.whole_fit import ConvergenceRate, FitMean
from simstudy.report.canvas import MOST_PANELS
from simstudy.report.metric_figures import generating_factors, main_factor
from simstudy.spec.presentation import AnovaSpec, FigureSpec, Presentation, TableSpec, parse_presentation
from simstudy.spec.query import Query

MAIN_METRICS = 2
MOST_METRIC_FIGURES = 4
FEWEST_CELLS_TO_LOOP = 9


def presentation_of(findings: StudyFindings) -> Presentation:
    given = parse_presentation(findings.summariser.spec, findings.vocabulary)
    if findings.manifest.solved:
        # The search has a figure of its own, and chose its cells too unevenly for an analysis of variance.
        return Presentation(given.tables or _tables(findings), given.figures, given.anova)
    return Presentation(
        given.tables or _tables(findings), given.figures or _figures(findings), given.anova or _anova(findings)
    )


def _tables(findings: StudyFindings) -> list[TableSpec]:
    tables = []
    for (metric,), results in group_by(findings.select(Query()), ["metric"]).items():
        query = Query({"metric": (metric,)})
        digits = 1 if any(abs(result.value) >= 100 for result in results) else 3
        if any(result.labels["item"] == result.labels["band"] == "" for result in results):
            tables.append(TableSpec(str(metric), query, digits=digits))
        for key in (key for key in ("item", "band", "group") if key in findings.identity):
            if any(result.labels[key] != "" for result in results):
                rows = (*varying(results, findings.factors), key)
                tables.append(TableSpec(f"{metric}-by-{key}", query, rows, digits=digits))
    leading = _leading_metrics(findings)[:MAIN_METRICS]
    return sorted(tables, key=lambda table: leading.index(table.name) if table.name in leading else len(leading))


def _leading_metrics(findings: StudyFindings) -> list[str]:
    """Return the overall metrics that say most about accuracy, or any others that there are."""
    results = [r for r in findings.select(Query()) if not r.blank and r.labels["item"] == r.labels["band"] == ""]
    metrics = [str(metric) for (metric,) in group_by(results, ["metric"])]
    plotted = [m for m in metrics if not isinstance(METRICS.get(m), Selection | ConvergenceRate | FitMean)]
    return sorted(plotted, key=lambda metric: (metric != "rmse", metric not in RECOVERY))


def _figures(findings: StudyFindings) -> list[FigureSpec]:
    results = [result for result in findings.select(Query()) if not result.blank]
    metrics, figures = _leading_metrics(findings)[:MOST_METRIC_FIGURES], []
    looped = metrics[:1] if len(findings.manifest.cells) >= FEWEST_CELLS_TO_LOOP else []
    for metric in metrics:
        query = _where_defined(findings, Query({"metric": (metric,)}))
        lines = None if varying(findings.select(query), ["detail"]) else _lines(findings)
        free = [name for name in varying(findings.select(query), findings.factors) if name not in (lines or ())]
        along = main_factor(findings, free)
        facets = _facets(findings, query, [along, *(lines or ())])
        if facets is not None:
            figures.append(FigureSpec(metric, "metric", query, along, lines, facets))
        elif metric not in looped:
            looped.append(metric)
    figures += [FigureSpec(f"{metric}-nested-loop", "nested-loop", Query({"metric": (metric,)})) for metric in looped]
    if banded := next((result.labels for result in results if result.labels["band"]), None):
        query = Query({key: (banded[key],) for key in ("metric", "parameter")})
        if (facets := _facets(findings, query, [])) is not None:
            figures.append(FigureSpec(f"{banded['metric']}-by-theta", "by-theta", query, facets=facets))
    if any(str(result.labels["metric"]).startswith("selected_") for result in results):
        figures.append(FigureSpec("selection", "selection", Query()))
    item_parameters = {name for cell in findings.manifest.cells for fit in cell.fits for name in fit.parameters}
    of_items = [result for result in results if result.labels["parameter"] in item_parameters]
    for kind, shown in (("recovery", of_items), ("zip", [r for r in of_items if r.labels["metric"] == "coverage"])):
        if shown:
            first = {key: shown[0].labels[key] for key in (*findings.factors, "fit")}
            figures.append(FigureSpec(kind, kind, Query().narrowed(first)))
    return figures


def _where_defined(findings: StudyFindings, query: Query) -> Query:
    """Narrow a choice to the one level of a factor at which it has values, as power has only where there is DIF."""
    results = findings.select(query)
    defined = [result for result in results if not result.blank]
    narrowing = set(varying(results, findings.factors)) - set(varying(defined, findings.factors))
    return query.narrowed({name: defined[0].labels[name] for name in narrowing})


def _facets(findings: StudyFindings, query: Query, placed: list[str | None]) -> tuple[str, ...] | None:
    """Give each way of generating the data its own panel, or return None if those would be too many."""
    results = [result for result in at_breakdown(findings.select(query), query.where) if not result.blank]
    facets = tuple(name for name in varying(results, generating_factors(findings)) if name not in placed)
    panels = group_by(results, [*facets, "parameter", "average", "detail", "index"])
    return facets if len(panels) <= MOST_PANELS else None


def _lines(findings: StudyFindings) -> tuple[str, ...] | None:
    """A study of one fit gets a line for each level of a second factor, if one is evenly crossed with the others."""
    if len(findings.vocabulary.labels["fit"]) > 1:
        return None
    cells = findings.select(Query({"metric": ("convergence_rate",)}))
    factors = varying(cells, findings.factors)
    for name in (name for name in factors if name != main_factor(findings, factors)):
        groups = group_by(cells, [name]).values()
        if len(groups) <= 6 and len(set(map(len, groups))) == 1:
            return (name,)
    return None


def _anova(findings: StudyFindings) -> list[AnovaSpec]:
    if not findings.factors:
        return []
    metrics = tuple(_leading_metrics(findings)[:MAIN_METRICS])
    return [AnovaSpec(Query({"metric": metrics}), 2 if len(findings.factors) <= 4 else 1)]
