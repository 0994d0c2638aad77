"""A finished fit must be freed at once. The garbage collector counts objects, so it lets large arrays pile up."""

import gc
import pickle
from contextlib import suppress

import numpy as np
import pytest

import simstudy
from simstudy.diagnose.catalogue import DIAGNOSTICS
from simstudy.runs.replicate.replication import Replication, Series

TWO_GROUPS = {"groups": {"first": {}, "second": {}}}
FITS = {
    "one trait": ({"model": "2pl", "J": 8, "omission_rate": 0.1}, {}),
    "priors": ({"model": "2pl", "J": 8}, {"priors": {"d": {"dist": "normal", "mean": 0, "sd": 2}}}),
    "groups": ({"model": "grm", "J": 6, "options": 3} | TWO_GROUPS, {"group": "group"}),
    "restarts": ({"model": "mcm", "J": 5}, {"restarts": 1}),
    "two traits": ({"model": "2pl", "J": 10, "traits": 2}, {}),
    "many traits": ({"model": "2pl", "J": 12, "traits": 3}, {}),
    "testlets": (
        {"model": "2pl", "J": 12, "structure": "testlet", "testlets": 4},
        {"structure": "testlet", "testlets": 4},
    ),
    "bayes": ({"model": "2pl", "J": 6}, {"method": "bayes", "draws": 100, "max_draws": 100}),
    "many traits by bayes": ({"model": "mgppm", "J": 10}, {"method": "bayes", "draws": 100, "max_draws": 100}),
    "uls": ({"model": "tirt", "J": 10}, {"method": "uls"}),
}


def holds_array(holder):
    """The collector does not list what can be in no cycle, such as a dict of arrays."""
    untracked = [each for each in gc.get_referents(holder) if not gc.is_tracked(each)]
    return any(isinstance(each, np.ndarray) or holds_array(each) for each in untracked)


def garbage_with_arrays(work):
    """The first call imports modules and loads kernels, which leaves garbage of its own."""
    work()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        work()
        gc.collect()
        names = {getattr(each, "__qualname__", type(each).__name__) for each in gc.garbage}
        return names if any(map(holds_array, gc.garbage)) else set()
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_an_array_in_a_cycle_is_noticed():
    def leak():
        cycle = [{"values": np.zeros(3)}]
        cycle.append(cycle)

    assert garbage_with_arrays(leak) == {"list"}


@pytest.mark.parametrize(("conditions", "settings"), FITS.values(), ids=FITS)
def test_a_fit_with_its_diagnostics_leaves_no_arrays_in_cycles(conditions, settings):
    data = simstudy.generate(N=200, **conditions)

    def fit_and_diagnose():
        fitted = simstudy.fit(data.responses, conditions["model"], key=data.key, **settings)
        assert fitted.parameter_rows()
        for name, diagnostic in DIAGNOSTICS.items():
            with suppress(simstudy.InputError):
                fitted.statistic(name, **({"samples": 20} if "samples" in diagnostic.settings else {}))

    assert not garbage_with_arrays(fit_and_diagnose)


def test_a_replication_with_its_metrics_leaves_no_arrays_in_cycles():
    versus = {"metric": ["lr_statistic", "wald_statistic", "score_statistic"], "versus": "1pl"}
    metrics = ["rmse", "coverage", "rise", "m2", "s_x2", "dif_lr", "selected_aic", versus]
    conditions = {"model": "2pl", "N": 200, "J": 6} | TWO_GROUPS
    study = simstudy.Study.read({"conditions": conditions, "fit": ["1pl", "2pl"], "metrics": metrics})
    cell = study.cells[0]

    def replicate():
        replication = Replication(cell.condition, 1)
        for planned in cell.fits:
            assert replication.record(Series.of(study, cell, planned.fit)).status == "converged"

    assert not garbage_with_arrays(replicate)


def test_a_diagnosed_fit_can_be_pickled_although_its_parts_refer_to_it_weakly():
    fitted = simstudy.fit(simstudy.generate(model="2pl", N=200, J=6).responses, "2pl")
    fitted.statistic("m2")
    restored = pickle.loads(pickle.dumps(fitted))
    for name in ("zh", "ld_x2_p", "infit", "m2star"):
        assert np.allclose(restored.statistic(name), fitted.statistic(name), equal_nan=True)
