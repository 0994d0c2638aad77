"""Users' models, estimators, scoring rules, steps and metrics."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import simstudy

EXAMPLES = Path(__file__).parents[2] / "studies" / "examples"
GGUM, TWO_PL = EXAMPLES / "ggum.py", EXAMPLES / "two_pl.py"
SMALL = {"model": "2pl", "N": 200, "J": 6}
DERIVATIVES = """
def derivatives(theta, a, d):
    wrong, right = probabilities(theta, a, d)
    change = wrong * right
    return {"a": [-change * theta, change * theta], "d": [-change, change]}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name, text: (tmp_path / name).write_text(text) and name


def run(conditions=SMALL, replications=3, **keys):
    return simstudy.run({"conditions": conditions, "replications": replications} | keys, "out", workers=1, quiet=True)


def value(results, **labels):
    rows = results.summary
    return rows[(rows[list(labels)] == list(labels.values())).all(axis=1)]["value"].item()


def test_the_ggum_is_short_matches_its_formula_and_keeps_the_contract(command):
    sample = simstudy.Study.read({"conditions": {"model": GGUM, "N": 5, "J": 4}}).cells[0].condition.draw(1)
    alpha, delta, *tau = sample.values[:5]
    terms = np.exp(alpha * (np.arange(8) * (0.3 - delta) - np.cumsum([0, *tau, 0, *-np.array(tau[::-1])])))
    table = sample.bound_model.item_tables(sample.values, np.array([[0.3]]))[0]
    assert_allclose(table[:, 0], (terms[:4] + terms[:3:-1]) / terms.sum())
    assert len(GGUM.read_text().splitlines()) < 30
    status, output, _ = command("check-model", GGUM)
    assert (status, output.count("pass")) == (0, 8)


@pytest.mark.parametrize("extra", ["", DERIVATIVES], ids=["differences", "derivatives"])
def test_a_users_2pl_gives_the_built_in_answer(write, extra):
    data = simstudy.generate(model="2pl", N=1000, J=10, a=[1, 1.5, -1, 2, 0.7]).responses
    own, built_in = (simstudy.fit(data, m, tolerance=1e-10) for m in (write("m.py", TWO_PL.read_text() + extra), "2pl"))
    assert own.log_likelihood == pytest.approx(built_in.log_likelihood, abs=1e-3)
    assert_allclose(own.parameters[["estimate", "se"]], built_in.parameters[["estimate", "se"]], atol=1e-3)
    for name in ("m2", "s_x2", "zh", "reliability"):
        assert_allclose(own.statistic(name), built_in.statistic(name), rtol=2e-3, atol=2e-3)


def test_a_users_model_is_linked_and_sampled_like_a_built_in_one(write):
    fits = ["2pl", str(TWO_PL), {"model": TWO_PL, "method": "bayes", "label": "bayes"}]
    results = run(SMALL | {"N": 2000, "theta": {"dist": "normal", "mean": 1, "sd": 1.5}}, 1, fit=fits)
    for labels in ({"metric": "rmse", "parameter": "d"}, {"metric": "rise"}):
        expected = value(results, fit="2pl", **labels)
        assert value(results, fit="two_pl.py", **labels) == pytest.approx(expected, abs=1e-3)
        assert value(results, fit="bayes", **labels) == pytest.approx(expected, rel=0.3)
    shifted = run({"model": GGUM, "N": 5000, "J": 12, "theta": {"dist": "normal", "mean": 0.5, "sd": 1.4}}, 1)
    assert max(value(shifted, metric="rmse", parameter=name) for name in ("alpha", "delta", "tau")) < 0.12


def test_a_users_model_can_have_two_traits(write):
    text = """
import numpy as np
slope = {"default": {"dist": "uniform", "low": 1, "high": 2}, "bounds": [0.05, 10]}
parameters = {"a": slope, "pull": slope, "d": {"default": {"dist": "normal"}}}
def probabilities(theta, eta, a, pull, d):
    skip, right = 1 / (1 + np.exp(-pull * eta)), 1 / (1 + np.exp(-a * theta - d))
    return [skip, (1 - skip) * (1 - right), (1 - skip) * right]
options = 3
"""
    checked = simstudy.check_model(write("skip.py", text), correlation=0.3)
    assert checked, checked


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("odds = np.exp(", "odds = np.exb(", 2, "m.py:12: AttributeError"),
        ("odds = np.exp(", "odds = np.exp((", 2, "m.py:12: SyntaxError"),
        ("import numpy", "import numbpy", 2, "m.py:3: ModuleNotFoundError"),
        ("[1 / (1 + odds), ", "[1 / odds, ", 2, "add up to 1"),
        ("[1 / (1 + odds), odds / (1 + odds)]", "odds / (1 + odds)", 2, "a list of 2 arrays"),
        ("a * theta", "a.mean() * theta", 2, "an item alone"),
        ("(theta, a, d)", "(theta, a)", 2, "probabilities(theta, a, d)"),
        ('"bounds"', '"bound"', 2, "Did you mean bounds?"),
        ("[-10, 10]", "[0.5, 2]", 2, "a must lie between 0.5 and 2"),
        ("def probabilities", "def curves", 2, "has no probabilities"),
        ("a * theta + d", "10 * a * theta + d", 1, "fail  probabilities at the bounds"),
        ("a * theta + d", "theta + a + d", 1, "may not identify"),
        ("def probabilities", DERIVATIVES.replace("* theta]", "]") + "def probabilities", 1, "the gradient in a is"),
    ],
    ids=range(13),
)
def test_a_faulty_model_is_explained(write, command, old, new, status, message):
    found, output, errors = command("check-model", write("m.py", TWO_PL.read_text().replace(old, new)))
    assert found == status and message in output + errors
    assert "Traceback" not in errors and "simstudy/" not in errors


def test_an_edit_refits_what_depends_on_it_and_nothing_else(write, command):
    write("helper.py", "SCALE = 1\n")
    write("m.py", TWO_PL.read_text().replace("import numpy", "import helper\nimport numpy") + "helper.SCALE\n")
    write("step.py", "def same(responses):\n    return responses\n")
    write(
        "s.yaml",
        "replications: 2\nconditions: {model: 2pl, N: 99, J: 5, step: [none, 'step.py:same']}\nfit: [2pl, m.py]",
    )

    def due():
        return command("run", "s.yaml")[2]

    assert "8 fits to run" in due() and " 0 fits to run" in due()
    before = simstudy.load("results/s").replications
    write("helper.py", "SCALE = 2\n")
    assert "the code of m.py." in (said := due()) and "4 fits to run, 4 done" in said
    write("step.py", "def same(responses):\n    return responses + 0\n")
    assert "the code of step.py:same." in (said := due()) and "4 fits to run, 4 done" in said
    assert_array_equal(simstudy.load("results/s").replications["data_hash"], before["data_hash"])


def test_a_results_folder_runs_no_code(write, command, tmp_path):
    write("m.py", TWO_PL.read_text() + "open('ran.txt', 'w').close()\n")
    write("s.yaml", "replications: 2\nconditions: {model: m.py, N: 99, J: 5}")
    command("run", "s.yaml")
    write("m.py", (tmp_path / "m.py").read_text() + "# Another version, which would have to be loaded.\n")
    (tmp_path / "ran.txt").unlink()
    assert [command(name, "results/s")[0] for name in ("status", "report", "table")] == [0, 0, 0]
    status, _, errors = command("replay", "results/s", "--replication", 1)
    assert status == 2 and "--spec" in errors and not (tmp_path / "ran.txt").exists()
    command("run", "s.yaml")
    assert command("replay", "results/s", "--replication", 1, "--spec", "s.yaml")[0] == 0


def test_code_reaches_workers_that_cannot_see_it(write, tmp_path):
    write("helper.py", "from numpy import exp\n")
    write("m.py", TWO_PL.read_text().replace("import numpy as np", "import helper as np"))

    def total(estimates):
        return estimates["d"].sum()

    study = simstudy.Study.read({"conditions": SMALL | {"model": "m.py"}, "replications": 2, "metrics": [total]})
    for name in ("m.py", "helper.py"):
        (tmp_path / name).unlink()
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, worker_dashboard_address="127.0.0.1:0") as cluster, Client(cluster) as client:
        results = simstudy.run(study, "out", client=client, quiet=True)
    assert value(results, metric="total") == pytest.approx(
        results.estimates.query("parameter == 'd'").estimate.sum() / 2
    )


def test_functions_in_a_plain_script_are_resumed_until_they_change(write):
    script = """
import simstudy
SHIFT = {}
def generate(rng, n): return rng.normal(SHIFT, 1, n)
spec = dict(conditions=dict(generate=generate, n=[50]), fit=[lambda x: dict(m=x.mean())], replications=4)
print(round(simstudy.run(spec, "out", workers=2).summary["value"][0]))
"""
    said = [
        subprocess.run([sys.executable, write("go.py", script.format(shift))], capture_output=True, text=True)
        for shift in (5, 5, 9)
    ]
    assert [own.stdout.strip() for own in said] == ["5", "5", "9"], said
    assert [" 0 fits to run" in own.stderr for own in said] == [False, True, False]


def test_an_estimator_is_judged_like_a_built_in_one(write):
    def again(responses):
        table = simstudy.fit(responses, "grm").parameters
        (a, *d), errors = (table[column].to_numpy().reshape(-1, 3).T for column in ("estimate", "se"))
        return {"a": -a, "b1": d[0] / a, "b2": d[1] / a, "a_se": errors[0], "level_p": 0.01}

    metrics = ["rmse", "rise", "aic", "rejection_rate", {"metric": "coverage", "parameter": "a"}]
    results = run({"model": "grm", "N": 500, "J": 6, "options": 3}, fit=["grm", again], metrics=metrics)
    ours, theirs = (results.summary.query(f"fit == '{own}' and metric != 'rejection_rate'") for own in ("grm", "again"))
    # The function returns no scores, so it has no results for them.
    assert_allclose(theirs["value"], ours["value"].mask(ours["parameter"] == "theta"), rtol=1e-3)
    assert value(results, fit="again", metric="rejection_rate", parameter="level") == 1


def test_an_error_in_a_function_shows_its_line_and_spares_the_other_fits(write, command):
    write(
        "e.py", "def broken(responses):\n    return {'a': 1 / 0}\n\ndef short(responses):\n    return {'a': [1, 2]}\n"
    )
    write("s.yaml", "replications: 2\nconditions: {model: 2pl, N: 99, J: 5}\nfit: [2pl, e.py:broken, e.py:short]")
    _, _, errors = command("run", "s.yaml")
    assert "e.py:2: ZeroDivisionError: division by zero\n    return {'a': 1 / 0}" in errors
    assert "returned a with the shape (2,), but it must be (5,)" in errors
    assert list(simstudy.status("results/s")["failed"]) == [0, 2, 2]


def test_a_scoring_rule_a_step_and_a_metric(write):
    def agreements(response, key):
        return (response == key).sum()

    def skip_first(responses, theta, below=0):
        responses[theta < below, 0] = np.nan
        return responses

    def squared(estimates, truth, responses):
        return {"theta": ((estimates["theta"] - truth["theta"]) ** 2).mean(), "blank": np.isnan(responses[:, 0]).mean()}

    conditions = {"model": "mrm", "N": 400, "J": 5, "options": 3, "step": {"function": skip_first, "below": 1}}
    fits = [{"model": "grm", "scoring": rule, "label": n} for n, rule in (("own", agreements), ("built in", "partial"))]
    results = run(conditions, fit=fits, metrics=[squared, {"metric": "mse", "parameter": "theta"}])
    expected = value(results, fit="built in", metric="mse")
    assert value(results, fit="own", metric="squared", parameter="theta") == pytest.approx(expected)
    assert value(results, fit="own", metric="squared", parameter="blank") == pytest.approx(0.841, abs=0.04)
    with pytest.raises(simstudy.InputError, match="returned -1 for item 1"):
        simstudy.generate(**SMALL, step=lambda responses: responses * 0 - 1)
    with pytest.raises(simstudy.InputError, match="needs strength"):
        simstudy.generate(**SMALL, step=lambda responses, strength: responses)


def test_a_study_with_no_item_model(write):
    def generate(rng, n, mean=2):
        return {"x": rng.normal(mean, 1, n), "truth": {"mean": mean}}

    def analyse(data, n):
        estimate = data["x"].mean()
        data["x"] += 100
        return {"mean": estimate, "mean_se": n**-0.5}

    fits = [{"function": analyse, "label": label} for label in ("first", "second")]
    results = run({"generate": generate, "n": [4, 25]}, 1000, fit=fits, metrics=["rmse", "coverage", "mean"])
    for n in (4, 25):
        assert value(results, n=n, fit="second", metric="rmse") == pytest.approx(n**-0.5, rel=0.08)
        assert value(results, n=n, fit="second", metric="coverage") == pytest.approx(0.95, abs=0.025)
        assert value(results, n=n, fit="first", metric="mean", parameter="mean") == pytest.approx(2, abs=0.06)


def test_the_t_test_example(write):
    results = simstudy.run("t-test", replications=300, workers=1, quiet=True)
    assert value(results, n=30, sd_ratio=3, fit="Student") > 0.15
    assert value(results, n=30, sd_ratio=3, fit="Welch") == pytest.approx(0.05, abs=0.04)
    simstudy.write_report(results)
    assert (results.folder / "report.html").exists()


def test_an_outside_program_and_its_script_are_followed(write, command):
    write(
        "program.py", "import sys\nopen(sys.argv[2], 'w').write('name,value\\nrows,%d' % len(list(open(sys.argv[1]))))"
    )
    text = "import sys, pathlib, simstudy\ndef count(responses):\n"
    text += "    script = pathlib.Path(__file__).with_name('program.py')\n"
    write("e.py", text + "    return simstudy.outside(sys.executable, script, data=responses)\n")
    write("s.yaml", "replications: 1\nconditions: {model: 2pl, N: 99, J: 5}\nfit: e.py:count\nmetrics: mean")
    assert "100.000" in command("run", "s.yaml")[1]
    write("program.py", "raise SystemExit('no licence')")
    status, _, errors = command("run", "s.yaml")
    assert status == 1 and "no licence" in errors and "e.py:4" in errors


def test_mirt_agrees_on_the_same_data(write):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(mirt)"], capture_output=True).returncode
    ):
        pytest.skip("needs Rscript with mirt")
    estimates = simstudy.run("versus-mirt", replications=1, workers=1, quiet=True).estimates
    assert_allclose(*(estimates.query(f"fit == '{own}'")["estimate"] for own in ("mirt", "simstudy")), atol=0.01)


def test_global_generators_are_seeded_and_other_randomness_is_refused(write):
    def generate(rng):
        return stats.norm.rvs(), random.random(), rng.normal()

    def drawn(folder, workers):
        spec = {"conditions": {"generate": generate}, "fit": lambda data: {"x": data}, "replications": 40}
        return simstudy.run(spec, folder, workers=workers, quiet=True).replications["data_hash"]

    before = random.getstate(), np.random.get_bit_generator()
    simstudy.Study.read({"conditions": {"generate": generate}, "fit": lambda data: {}})
    assert (random.getstate(), np.random.get_bit_generator()) == before
    assert drawn("one", 1).is_unique and drawn("one", 1).equals(drawn("two", 2))
    with pytest.raises(simstudy.InputError, match="Draw its random numbers from rng"):
        run(SMALL | {"step": lambda responses: np.random.default_rng().permutation(responses)})


def test_an_error_in_a_function_given_in_python_shows_its_line():
    def step(responses):
        return responses.shuffled()

    with pytest.raises(
        simstudy.InputError, match=r"test_users_code.py:\d+: AttributeError.*\n    return responses.shuf"
    ):
        simstudy.generate(**SMALL, step=step)


def test_an_estimate_beyond_a_natural_limit_is_a_runaway_and_one_on_it_is_not(tmp_path):
    def guesser(responses):
        return {"a": np.ones(6), "d": np.zeros(6), "g": np.array([-0.1, 0, 0.2, 0.2, 0.2, 0.2])}

    spec = {"conditions": SMALL | {"model": "3pl"}, "fit": {"model": "3pl", "function": guesser}, "metrics": "bias"}
    estimates = simstudy.run(spec, tmp_path, replications=1, workers=1, quiet=True).estimates
    assert estimates.query("parameter == 'g'")["flag"].tolist() == ["runaway", "", "", "", "", ""]
