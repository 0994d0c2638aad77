"""A figure can be read by itself, and its axes do not mislead."""

import pytest

import simstudy

SPEC = {
    "replications": 4,
    "conditions": {"model": "2pl", "N": [250, 500, 1000, 2000], "J": 8},
    "metrics": [
        "rmse",
        "bias",
        {"metric": "coverage", "parameter": "a", "level": 0.9},
        {"metric": "rejection_rate", "test": ["s_x2", "m2"], "alpha": 0.1},
        {"metric": "rmse", "parameter": "a", "by": "item"},
    ],
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return simstudy.run(SPEC, tmp_path_factory.mktemp("figures"), workers=1, quiet=True)


def horizontal_lines(axes):
    return [line.get_ydata()[0] for line in axes.lines if list(line.get_xdata()) == [0, 1]]


@pytest.mark.parametrize(
    ("choice", "line", "named"),
    [
        ({"metric": "rejection_rate"}, [0.1], "\N{GREEK SMALL LETTER ALPHA} = 0.1."),
        ({"metric": "coverage"}, [0.9], "the nominal coverage of 0.9"),
        ({"metric": "bias", "parameter": "a"}, [0], "Bias of a"),
        ({"metric": "coverage", "reference": [0.85, 0.95]}, [0.85, 0.95], "Bars are"),
        ({"metric": "coverage", "reference": "none"}, [], "Bars are"),
    ],
)
def test_reference_lines(results, choice, line, named):
    figure = simstudy.figure(results, **choice)
    assert horizontal_lines(figure.axes[0]) == line
    assert named in figure.get_supxlabel().replace("\n", " ")


def test_tests_are_named_in_words(results):
    legend = simstudy.figure(results, metric="rejection_rate").legends[0]
    assert [text.get_text().split(",")[0] for text in legend.get_texts()] == ["S-X² test", "M2 test"]


def test_an_axis_of_errors_starts_at_zero_and_a_log_axis_says_so(results):
    axes = simstudy.figure(results, metric="rmse", parameter="theta").axes[0]
    assert axes.get_ylim()[0] == 0
    assert axes.get_ylim()[1] > results.summary.query("metric == 'rmse' and parameter == 'theta'")["ci_high"].max()
    assert (axes.get_xscale(), axes.get_xlabel()) == ("log", "Sample size (N), on a log scale")
    assert axes.get_xlim()[0] < 250 < 2000 < axes.get_xlim()[1]


def test_a_spec_sets_limits_labels_and_scale(results):
    given = {"x_limits": [0, 2500], "y_limits": [0.1, 0.9], "x_label": "Pupils", "y_label": "$Error$", "note": False}
    figure = simstudy.figure(results, metric="rmse", parameter="a", **given)
    axes = figure.axes[0]
    assert (axes.get_xlim(), axes.get_ylim(), axes.get_xscale()) == ((0, 2500), (0.1, 0.9), "linear")
    assert (axes.get_xlabel(), axes.get_ylabel(), figure.get_supxlabel()) == ("Pupils", r"\$Error\$", "")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y_limits": [1, 0]}, "a lower and a higher number"),
        ({"x": "parameter", "x_scale": "log"}, "words along its x axis"),
        ({"x_scale": "log", "x_limits": [0, 9]}, "not above 0"),
    ],
)
def test_impossible_axes_are_refused(results, given, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.figure(results, metric="rmse", **given)


def test_results_by_item_are_printed_as_a_table_of_their_own(results):
    headers = [
        table.splitlines()[0].split() for table in repr(results).split("\n\n") if "used" in table and "--" in table
    ]
    assert ["item" in header for header in headers] == [False, False, True]


def test_a_table_displays_in_a_notebook(results):
    shown = simstudy.table(results, metric="rmse", caption="<b>Errors</b>")._repr_html_()
    assert "&lt;b&gt;Errors" in shown
    assert shown.count("<tr") == 5


def test_the_page_opens_with_the_main_results(results):
    page = simstudy.write_report(results, formats="svg").read_text(encoding="utf-8")
    opening = page[: page.index('<h2 id="methods">')]
    assert opening.count("<h2") == 1
    assert '<p class="caption">RMSE' in opening
    assert "<img" in opening


def test_the_default_figure_of_power_shows_the_cells_that_have_an_effect(tmp_path):
    groups = {"reference": {}, "focal": {"shift": {"items": [6], "b": {"by": "dif"}}}}
    conditions = {"model": "2pl", "N": [300, 600], "J": 6, "dif": [0, 1], "groups": groups}
    spec = {"replications": 2, "conditions": conditions, "metrics": {"metric": "power", "test": "dif_mh"}}
    figure = simstudy.figure(simstudy.run(spec, tmp_path, workers=1, quiet=True), "power")
    assert "dif = 1" in figure.get_supxlabel()


def test_the_legend_of_a_check_has_the_verdicts_of_every_panel(tmp_path):
    spec = {"replications": 20, "conditions": {"model": "2pl", "N": 300, "J": 6}, "metrics": ["rmse", "bias"]}
    published = tmp_path / "published.csv"
    published.write_text("metric,parameter,value,tolerance\nrmse,d,5,0.01\nbias,d,0,1\n")
    check = simstudy.check(simstudy.run(spec, tmp_path / "run", workers=1, quiet=True), published)
    assert {text.get_text() for text in check.figure().legends[0].texts} == {"Pass", "Differs"}
