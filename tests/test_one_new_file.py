"""One new file, and no edit elsewhere, adds a trait distribution, an item model or a metric."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import simstudy

DENSITY = '''
from dataclasses import dataclass

import numpy as np

from simstudy.parameters import Parameter
from simstudy.traits.density import Density


@dataclass(frozen=True)
class TwoHumps(Density):
    """Equal normal humps at -gap and gap, as narrow as a variance of 1 leaves them."""

    name = "two-humps"
    parameters = (Parameter("gap", "distance of a hump from 0", (0.0, 0.95)),)

    def start(self):
        return np.array([0.6])

    def log_density(self, values, theta):
        return np.logaddexp(*(-((theta - side * values[0]) ** 2) / (2 - 2 * values[0] ** 2) for side in (-1, 1)))
'''
ITEM_MODEL = '''
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from simstudy.model.item_set import ItemSet
from simstudy.model.loadings import Loadings
from simstudy.model.logistic import STANDARD_NORMAL, USUAL_SLOPES, SlopeInterceptModel
from simstudy.parameters import Parameter


class OgiveItems(ItemSet):
    """It has none of the optional abilities."""

    parameters = (Parameter("a", "ogive slope", (-10, 10)), Parameter("d", "ogive intercept"))

    def __init__(self, items, traits):
        super().__init__(items)
        self.loadings = Loadings(items, traits)

    def curves(self, values, theta):
        z = self.loadings.combine(values[:, :1], theta) + values[:, 1:]
        return np.stack([ndtr(-z), ndtr(z)], axis=1), None

    def start(self, margins):
        return np.tile([1.0, 0.0], (len(self.items), 1))


@dataclass(frozen=True)
class Ogive(SlopeInterceptModel):
    name = "ogive"
    summary = "Normal ogive model"
    item_settings = {"design": None}

    def defaults(self):
        return {"a": USUAL_SLOPES, "d": STANDARD_NORMAL}

    def item_set(self, items):
        return OgiveItems(items, len(self.traits))
'''
METRIC = """
from dataclasses import dataclass

import numpy as np

from simstudy.metrics.need import Estimand, Statistic, Values
from simstudy.settings import Number, setting


@dataclass(frozen=True)
class ExtremeScores(Statistic):
    name = "extreme_scores"

    beyond: float = setting(2.0, Number(0, 10), "The size from which a score counts as extreme.")

    def measure(self, trial):
        yield Values(np.mean(np.abs(trial.scores.estimate) > self.beyond))


@dataclass(frozen=True)
class HighestTrait(Estimand):
    name = "highest_trait"

    def suits(self, fit, outline):
        return True

    def measure(self, trial):
        yield Values(trial.scores.estimate.max(), true=trial.truth.traits["theta"].max())
"""


@pytest.fixture
def with_file(tmp_path):
    """Run a program on a copy of the package that has one more file, and return the `answer` that it sets."""

    def run(place, text, program):
        package = shutil.copytree(Path(simstudy.__file__).parent, tmp_path / "simstudy")
        (package / place).write_text(text)
        script = f"import json, simstudy\n{program}\nprint(json.dumps(answer))"
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_a_trait_distribution(with_file):
    program = """
humps = [{"dist": "normal", "mean": side * 0.8, "sd": 0.6} for side in (-1, 1)]
conditions = {"model": "2pl", "N": 5000, "J": 30, "theta": {"dist": "mixture", "components": humps}}
data = simstudy.generate(**conditions)
fit, normal = (simstudy.fit(data.responses, "2pl", density=density) for density in ("two-humps", "normal"))
study = {"conditions": conditions, "fit": {"density": "two-humps"}, "replications": 2, "metrics": "convergence_rate"}
rate = simstudy.run(study, out="out", workers=1).summary["value"].item()
answer = [*fit.parameters.iloc[-1][["estimate", "se"]], fit.log_likelihood - normal.log_likelihood, rate]
"""
    gap, se, gain, convergence_rate = with_file("traits/two_humps.py", DENSITY, program)
    assert abs(gap - 0.8) < 3 * se < 0.05
    assert gain > 20
    assert convergence_rate == 1


def test_an_item_model_that_is_fitted_on_three_traits(with_file):
    program = """
data = simstudy.generate(model="ogive", traits=3, N=500, J=12, a=1.0, correlation=0.5)
fit = simstudy.fit(data.responses, "ogive", key=data.key, se=False)
errors = (fit.parameters["estimate"] - data.parameters["true"]).groupby(fit.parameters["parameter"])
logistic = simstudy.fit(data.responses, "2pl", key=data.key, se=False)
answer = [fit.status, errors.mean().abs().max(), fit.scores["theta3"].corr(logistic.scores["theta3"])]
"""
    status, largest_mean_error, agreement = with_file("model/ogive.py", ITEM_MODEL, program)
    assert status == "converged"
    assert largest_mean_error < 0.12
    assert agreement > 0.999


def test_a_metric(with_file):
    program = """
from simstudy.spec.schema import spec_schema
metrics = [{"metric": "extreme_scores", "beyond": 1}, {"metric": "bias", "parameter": "highest_trait"}]
study = {"conditions": {"model": "2pl", "N": 200, "J": 8}, "replications": 6, "metrics": metrics, "keep_scores": True}
simstudy.run(study, out="out", workers=1)
results = simstudy.load("out")
shares = (results.scores["estimate"].abs() > 1).groupby(results.scores["replication"]).mean()
reported = results.summary[["metric", "detail", "value", "mcse"]].values.tolist()
errors = results.scores.groupby("replication")[["estimate", "true"]].max().eval("estimate - true")
expected = [[each.mean(), each.sem()] for each in (shares, errors)]
answer = [reported, expected, "counts as extreme" in json.dumps(spec_schema())]
"""
    reported, expected, in_schema = with_file("metrics/extreme_scores.py", METRIC, program)
    assert [row[:2] for row in reported] == [["extreme_scores", "beyond=1"], ["bias", ""]]
    assert [row[2:] for row in reported] == list(map(pytest.approx, expected))
    assert min(error for _, error in expected) > 0 and in_schema
