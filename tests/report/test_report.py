"""The page, its tables and its figures."""

import csv
import html
import io
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose
from report_helpers import CROSSED, failing, rewritten, run, series_of, unfinished
from scipy.special import expit

import simstudy
from simstudy import InputError
from simstudy.model import MODELS
from simstudy.model.bound import bind
from simstudy.model.formats import ORDERED
from simstudy.model.items import Item
from simstudy.report.fit_curves import FitCurves
from simstudy.report.fit_figures import FIT_FIGURES

LABELS = ["<b>", "50%_a&b", "=1+1", r"$\frac{$", "_a|b"]
SCRIPT = "<script>document.title = 'ran'</script>"
AWKWARD = {
    "name": "awkward",
    "description": SCRIPT,
    "replications": 4,
    "conditions": {"model": "2pl", "J": 6, "<i>": {"levels": {text: {"N": 200 + n} for n, text in enumerate(LABELS)}}},
    "fit": [{"model": "2pl", "label": LABELS[2]}, {"model": "1pl", "label": LABELS[4]}],
    "metrics": [{"metric": "rmse", "parameter": "d"}],
    "tables": {"main": {"metric": "rmse", "rows": "<i>", "columns": "fit", "caption": LABELS[1]}},
    "figures": {"main": {"metric": "rmse"}, "loop": {"kind": "nested-loop", "metric": "rmse"}},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(CROSSED, tmp_path_factory.mktemp("crossed"))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    results = run(AWKWARD, tmp_path_factory.mktemp("awkward"))
    simstudy.write_report(results, against=results.folder / "summary.csv", formats=["pdf", "svg", "png"])
    return results


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def test_the_page_of_an_unfinished_run_with_failures(results, tmp_path, command):
    fail = failing(series_of(results, "1pl"), {1, 2})
    partial = rewritten(results, tmp_path / "partial", lambda table: unfinished(fail(table)))
    status, _, errors = command("report", partial.folder)
    page = (partial.folder / "report.html").read_text(encoding="utf-8")
    text = text_of(page)
    assert status == 0 and "unfinished" in errors
    assert "This run is unfinished: 24 of 96 fits are missing" in text and "8 of 72 fits failed" in text
    for heading in ("Aims", "Data-generating mechanisms", "Estimands", "Methods", "Performance measures"):
        assert heading in text
    assert text.count("2 not-converged") == 4 and "Partial eta squared" in text and "Not drawn" not in text
    assert re.search(r"failures: drop-all [1-9]\d* ", text) and "boundary: fail 0 0" in text
    assert all(address.startswith(("#", "data:")) for address in re.findall(r'(?:src|href)="([^"]*)', page))
    drawn = {path.stem for path in (partial.folder / "figures").glob("*.pdf")}
    assert drawn == {"rmse", "bias", "coverage", "correlation", "rmse-by-theta", "selection", "recovery", "zip"}
    assert "unfinished" in (partial.folder / "tables" / "rmse.tex").read_text(encoding="utf-8")
    assert set(pd.read_csv(partial.folder / "summary.csv")["n_attempted"]) == {9}


def test_the_design_spells_out_what_named_levels_set(awkward):
    text = text_of((awkward.folder / "report.html").read_text(encoding="utf-8"))
    assert "N, by <i>. <b>: 200; 50%_a&b: 201;" in text and "a ~ Lognormal(0.2, 0.3²)" in text


def test_a_report_rewrites_the_summary_that_the_run_wrote(awkward, tmp_path):
    assert (awkward.folder / "summary.csv").read_text(encoding="utf-8") == (
        run(AWKWARD, tmp_path).folder / "summary.csv"
    ).read_text(encoding="utf-8")


def test_a_folder_without_records_keeps_its_summary(results, tmp_path, command):
    shutil.copytree(results.folder, tmp_path / "bare", ignore=shutil.ignore_patterns("records"))
    assert command("report", "bare")[0] == 2
    assert (tmp_path / "bare" / "summary.csv").read_text(encoding="utf-8") == (
        results.folder / "summary.csv"
    ).read_text(encoding="utf-8")


def test_other_metrics_and_tables_need_no_refit(results, tmp_path):
    shutil.copytree(results.folder, tmp_path / "again")
    changed = run(CROSSED | {"metrics": ["mae"], "tables": {"errors": {"metric": "mae"}}}, tmp_path / "again")
    assert len(list(changed.folder.rglob("*.parquet"))) == len(list(results.folder.rglob("*.parquet")))
    assert simstudy.table(changed, "errors").frame().notna().all(axis=None)


def test_a_table_holds_the_summarys_values_in_every_format(results):
    table = simstudy.table(results, metric="rmse", parameter="d", rows="N", columns=["J", "fit"], digits=2)
    expected = results.summary.query("metric == 'rmse' and parameter == 'd'")
    assert_allclose(table.frame().iloc[:, 1:].to_numpy().reshape(-1, 2), expected[["value", "mcse"]])
    printed = [f"{value:.2f}" for value in expected["value"]]
    for text in (str(table), table.markdown(), table.latex()):
        assert re.findall(r"(\d\.\d\d) \(", text) == printed
    assert_allclose(pd.read_csv(io.StringIO(table.csv())), table.frame())


def test_a_wide_latex_table_is_continued_and_loses_no_entry(results):
    table = simstudy.table(results, metric=["bias", "rmse"], rows="N", columns=["parameter", "metric", "J", "fit"])
    entries = [re.findall(r"\d\.\d+ \(", text) for text in (table.latex(), table.markdown())]
    assert "(continued)" in table.latex() and len(entries[0]) == 48 and sorted(entries[0]) == sorted(entries[1])


def test_a_table_says_what_it_averages_over(results):
    table = simstudy.table(results, metric="rmse", parameter="d", fit="2pl", rows="N")
    expected = results.summary.query("metric == 'rmse' and parameter == 'd' and fit == '2pl'")
    assert_allclose(table.frame()["value"], expected.groupby("N")["value"].mean())
    assert "Means over the cells of J" in str(table)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tables": {"t": {"rows": "K"}}}, "tables.t.rows cannot be K"),
        ({"tables": {"t": {"metric": "mae"}}}, "Add it to the spec's metrics"),
        ({"tables": {"t": {"rows": "N", "columns": "N"}}}, "in one place"),
        ({"tables": {"../t": {}}}, "names a file"),
        ({"figures": {"f": {"kind": "zipp"}}}, "Did you mean zip"),
        ({"anova": {"metric": "rmse", "where": {"N": 7}}}, "which this study lacks"),
    ],
)
def test_a_bad_layout_is_refused_before_any_work(keys, message):
    with pytest.raises(InputError, match=message):
        simstudy.Study.read(CROSSED | keys)


def test_labels_stay_text_in_html_markdown_latex_and_csv(awkward):
    page = (awkward.folder / "report.html").read_text(encoding="utf-8")
    assert not re.search("<(b|i|script)>", page) and all(label in text_of(page) for label in [*LABELS, SCRIPT])
    table = simstudy.table(awkward, "main")
    assert all(text in table.markdown() for text in (r"\<b\>", r"50%\_a\&b", r"\_a\|b"))
    assert all(text in table.latex() for text in ("$<$b$>$", r"50\%\_a\&b", r"\$\textbackslash{}frac\{\$"))
    for path in awkward.folder.rglob("*.csv"):
        assert not any(
            cell.startswith("=") for row in csv.reader(path.read_text(encoding="utf-8").splitlines()) for cell in row
        ), path
    assert simstudy.check(awkward, awkward.folder / "summary.csv", strict=True)


def test_labels_stay_text_in_figures(awkward):
    drawing = (awkward.folder / "figures" / "main.svg").read_text(encoding="utf-8")
    written = html.unescape(" ".join(re.findall("<!--(.*?)-->", drawing)))
    assert "<b>" not in drawing and all(label in written for label in LABELS)
    assert (awkward.folder / "figures" / "loop.png").read_bytes().startswith(b"\x89PNG")


def test_a_figure_saved_by_its_user_has_no_type_three_font(awkward, tmp_path):
    simstudy.figure(awkward, "main").savefig(tmp_path / "main.pdf")
    assert b"/Type3" not in (tmp_path / "main.pdf").read_bytes()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(awkward, results, tmp_path):
    long = simstudy.table(results, rows=["N", "J", "fit"], columns=[])
    wide = simstudy.table(results, metric=["bias", "rmse"], rows="N", columns=["parameter", "metric", "J", "fit"])
    tables = [long.latex(), wide.latex(), *(path.read_text(encoding="utf-8") for path in awkward.folder.rglob("*.tex"))]
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([opening, *tables, r"\end{document}"]), encoding="utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_opens_in_a_browser(awkward, tmp_path):
    # The page allows no script of its own, so another page frames it and reads what the browser made of it.
    shutil.copy(awkward.folder / "report.html", tmp_path)
    (tmp_path / "frame.html").write_text(
        """<iframe src="report.html" width="900"></iframe><pre></pre><script>onload = () => {
        const page = frames[0].document, drawn = [...page.images].filter(image => image.naturalWidth > 100);
        const markup = page.querySelectorAll("b, i, script"), wide = page.documentElement.scrollWidth > 900;
        document.querySelector("pre").textContent =
            [page.title, drawn.length, markup.length, wide, page.body.innerText].join(";");
        }</script>"""
    )
    flags = ["--headless", "--disable-gpu", "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    dump = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    seen = html.unescape(re.search("<pre>(.*)</pre>", dump, re.DOTALL)[1])
    assert seen.startswith("awkward;3;0;false;")
    assert all(text in seen for text in [*LABELS, SCRIPT, "Published numbers"])


def test_a_figure_draws_the_summarys_values_and_intervals(results):
    figure = simstudy.figure(results, metric="rmse", parameter="a", x="N", facets="J")
    expected = results.summary.query("metric == 'rmse' and parameter == 'a' and J == 10 and fit == '1pl'")
    axes = figure.axes[1]
    assert axes.get_title() == "J = 10"
    assert_allclose(axes.lines[1].get_ydata(), expected["value"])
    assert_allclose([bar[:, 1] for bar in axes.collections[1].get_segments()], expected[["ci_low", "ci_high"]])


def test_the_figures_of_a_two_parameter_fit_follow_its_formulas():
    fit = simstudy.fit(simstudy.generate(model="2pl", N=500, J=6, seed=1).responses, "2pl", se=False)
    a, d = (fit.parameters.query("parameter == @name")["estimate"].to_numpy()[:, None] for name in "ad")
    theta, information = simstudy.figure(fit, "information").axes[0].lines[0].get_data()
    right = expit(a * theta + d)
    assert_allclose(information, (a**2 * right * (1 - right)).sum(axis=0), rtol=1e-5)
    assert_allclose(simstudy.figure(fit, "reliability").axes[0].lines[0].get_ydata(), information / (information + 1))
    assert_allclose(simstudy.figure(fit, "curves", items=[3]).axes[0].lines[1].get_ydata(), right[2])
    with pytest.raises(InputError, match="from 1 to 6"):
        simstudy.figure(fit, "curves", items=7)


def test_the_figures_of_two_traits(tmp_path):
    slopes = np.array([[1.5, 0], [1, 0.8], [0, 2]])

    bound_model = bind(MODELS["2pl"](2, 0.0), tuple(Item(ORDERED, 2, traits=(1, 2)) for _ in slopes))
    values = np.column_stack([slopes, np.zeros(3)]).ravel()
    fit = FitCurves(bound_model, values, ("1", "2", "3"), np.ones(3, bool))
    assert_allclose(fit.information(np.zeros((2, 1)), None)[0], slopes.T @ slopes / 4, rtol=1e-6)
    panels = {name: len(FIT_FIGURES[name]([fit], None).axes) - 1 for name in ("curves", "information", "reliability")}
    assert panels == {"curves": 6, "information": 2, "reliability": 2}


def test_the_fit_command_saves_the_curves_of_every_item(command, tmp_path):
    command("generate", "--model", "2pl", "-N", 300, "-J", 21, "--out", "data.csv")
    assert command("fit", "data.csv", "--model", "2pl", "--figures", "drawn")[0] == 0
    assert {path.stem for path in tmp_path.glob("drawn/*.pdf")} == {
        "curves-1",
        "curves-2",
        "information",
        "reliability",
    }


def test_p_values_too_small_to_square_are_reported(tmp_path):
    def tiny(table):
        lists = table["statistics"].combine_chunks()
        fields = {field.name: lists.values.field(field.name) for field in lists.type.value_type}
        rows = pa.StructArray.from_arrays(
            list((fields | {"value": pc.multiply(fields["value"], 1e-200)}).values()), list(fields)
        )
        place = table.column_names.index("statistics")
        return table.set_column(place, "statistics", pa.ListArray.from_arrays(lists.offsets, rows))

    spec = {"replications": 3, "conditions": {"model": "2pl", "N": 300, "J": 6}, "metrics": "m2_p"}
    results = rewritten(run(spec, tmp_path / "run"), tmp_path / "tiny", tiny)
    assert 0 < simstudy.table(results, metric="m2_p").frame()["value"].item() < 1e-200
