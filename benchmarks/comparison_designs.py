"""The calibration table's designs for the tests of DIF and of nested fits. Every null hypothesis in them is true."""

from collections.abc import Iterator

from benchmarks.fit_designs import GAPS, Run
from benchmarks.fit_rates import Design

DIF_TESTS = ("dif_lr", "dif_wald", "dif_mh", "dif_logistic", "dif_sibtest")


def _apart(mean: float, **focal) -> dict:
    return {"groups": {"reference": {}, "focal": {"theta": {"dist": "normal", "mean": mean}} | focal}}


EQUAL, APART = _apart(0), _apart(-1)
THREE = {"groups": APART["groups"] | {"third": {"theta": {"dist": "normal", "mean": 0.5, "sd": 1.3}}}}
FORMS = {"groups": {"reference": {"items": ["1-15"]}, "focal": APART["groups"]["focal"] | {"items": ["6-20"]}}}
GRADED = {"model": "grm", "J": 10, "options": 4}
ANCHORS = {"anchors": ["1-4"]}
DIF_BY_GAPS = {
    "`2pl`, equal groups": (EQUAL, {}),
    "`2pl`, 1 SD apart": (APART, {}),
    "`2pl`, 1 SD apart, 4 anchors": (APART, ANCHORS),
    "`rasch`, 1 SD apart": (APART | {"model": "rasch"}, {}),
    "`grm`, 10 items, 1 SD apart": (APART | GRADED, {}),
}
DIF_OTHERS = {
    "`2pl`, 1 SD apart, 300 persons": (APART | {"N": 300}, {}),
    "`2pl`, 1 SD apart, 4 anchors, 4,000 persons": (APART | {"N": 4000}, ANCHORS),
    "`2pl`, 1 SD apart, forms with 10 common items": (FORMS, {}),
    "`rasch`, 1 SD apart, the focal group omits 30%": (_apart(-1, omission_rate=0.3) | {"model": "rasch"}, {}),
    "`3pl` with a prior on `g`, 1 SD apart": (
        APART | {"model": "3pl"},
        {"priors": {"g": {"dist": "beta", "shape1": 5, "shape2": 17}}},
    ),
    "`grm`, 10 items, three groups, 4 anchors": (THREE | GRADED | {"N": 1500}, ANCHORS),
}
NESTED_TESTS = ("lr", "wald", "score")
NESTED_BY_GAPS = {
    "`1pl` in `2pl`, 500 x 10": ({"model": "1pl", "N": 500, "J": 10}, {"model": "2pl"}, {}),
    "equal in anchored, 1 SD apart, 1,000 x 10": (APART | {"model": "2pl", "J": 10}, ANCHORS, {}),
}
NESTED_OTHERS = {
    "`1pl` in `2pl`, 150 x 10": ({"model": "1pl", "N": 150, "J": 10}, {"model": "2pl"}, {}),
    "`rasch` in `2pl`, 500 x 50": ({"model": "rasch", "N": 500, "J": 50}, {"model": "2pl"}, {}),
    "`pcm` in `gpcm`, 500 x 8": ({"model": "pcm", "N": 500, "J": 8, "options": 4}, {"model": "gpcm"}, {}),
    "`2.5pl` in `3pl`, 2,000 x 10": ({"model": "2.5pl", "N": 2000, "J": 10}, {"model": "3pl"}, {}),
    "`2pl` in `3pl`, on a limit, 1,000 x 10": ({"model": "2pl", "J": 10}, {"model": "3pl"}, {}),
    "one trait in two, on a limit, `grm`, 500 x 8": (
        {"model": "grm", "N": 500, "J": 8, "options": 3},
        {"traits": 2, "design": {"each": [[1], [2]]}},
        {},
    ),
    "no covariate in one, `2pl`, 500 x 10": (
        {"model": "2pl", "N": 500, "J": 10, "covariates": {"x": {"dist": "normal"}}},
        {"covariates": ["x"]},
        {},
    ),
    "three uncorrelated traits in correlated ones, `2pl`, 300 x 12": (
        {"model": "2pl", "N": 300, "J": 12, "traits": 3, "correlation": 0},
        {},
        {"correlation": 0},
    ),
}
"""The conditions, the larger fit and the nested one."""


def comparisons() -> Iterator[Run]:
    for row, (conditions, fit), missing in _with_gaps(DIF_BY_GAPS, DIF_OTHERS):
        conditions = {"model": "2pl", "N": 1000, "J": 20} | conditions
        yield Run("dif", row, Design(conditions, {"model": conditions["model"]} | fit, missing), DIF_TESTS)
    for row, (conditions, larger, nested), missing in _with_gaps(NESTED_BY_GAPS, NESTED_OTHERS):
        model = {"model": conditions["model"]}
        yield Run(
            "nested", row, Design({"N": 1000} | conditions, model | larger, missing, model | nested), NESTED_TESTS
        )


def _with_gaps(repeated: dict, once: dict) -> Iterator[tuple]:
    for label, (conditions, *fits) in repeated.items():
        for data, (gaps, missing) in GAPS.items():
            yield (label, data), (conditions | gaps, *fits), missing
    for label, case in once.items():
        yield (label, "as stated"), case, 0.0
