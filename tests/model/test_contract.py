"""What every registered model must satisfy."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simstudy.api.contract import CHECKS, subject
from simstudy.arrays import MISSING
from simstudy.model import MODELS
from simstudy.model.bound import bind
from simstudy.model.contract import NeedsRestarts
from simstudy.model.item_set import ItemSet

MIXED_FORMATS = {"item_type": {"each": ["mtf", "cms", "select-n"]}, "options": {"each": [4, 5]}}
VARIANTS = [{"model": name} for name, model in MODELS.items() if model().defaults()] + [
    {"model": "grm", "options": {"each": [2, 3, 6]}},
    {"model": "gpcm", "options": {"each": [2, 4]}},
    {"model": "sirt-mm", "gammas": 2},
    {"model": "sirt-mm", "gammas": 1, "options": 5, "attempts": 2},
    {"model": "sirt-mm", "gammas": 1, "deltas": 2, "guessing": "free"},
    {"model": {"each": ["2pl", "grm", "nrm", "mrm"]}, "options": 3},
    {"model": "nrm", "constraint": "sum-zero"},
    {"model": "mrm-ld", **MIXED_FORMATS},
    {"model": "b-mirt", "options": 3, "correlation": -0.5},
    {"model": "2pl", "traits": 2},
    {"model": "grm", "options": 3, "design": {"each": [[1], [2], [1, -2]]}},
    {"model": "gpcm", "options": 3, "traits": 2},
    {"model": "2pl", "traits": 3},
    {"model": "3pl", "traits": 2, "J": 20, "a": 2},
    {"model": "2pl", "structure": "bifactor", "testlets": 4},
    {"model": "grm", "structure": "testlet", "options": 3, "testlets": {"each": [1, 2, 3, 0]}},
    {"model": "rsm", "structure": "testlet", "options": 3, "testlets": 4},
    {"model": "rsm", "options": {"each": [2, 3, 5]}},
    {"model": {"each": ["rasch", "pcm", "2pl"]}},
    {"model": "grm", "options": 3, "traits": 3},
    {"model": "gpcm", "options": 3, "design": {"each": [[1], [2], [3], [1, 3]]}},
    {"model": "mgppm", "traits": 3, "form": "alternative"},
    {"model": "mgppm", "traits": 3, "rank_scores": [2.5, 1, 0]},
    {"model": "mgppm", "traits": 2, "item_type": "graded"},
    {"model": "mgppm", "traits": 4, "options": 4, "item_type": {"each": ["mole", "pick"]}},
    {"model": "rank-2pl", "traits": 4, "options": {"each": [2, 4]}, "item_type": {"each": ["rank", "mole", "pick"]}},
    {"model": "tirt", "traits": 3, "item_type": "graded"},
]
HOOK_VARIANTS = [
    *VARIANTS,
    {"model": "tirt", "traits": 3, "options": 2},
    {"model": "tirt", "traits": 4, "options": 4, "item_type": {"each": ["rank", "mole", "pick"]}, "uniqueness": 1.7},
    {"model": "mcm", "options": 4, "key": {"each": [1, 3]}},
    {"model": "mcmo", "key": {"each": [1, 2]}},
    {"model": "mcmo", "correlation": 0.3},
]


def name_of(variant):
    return " ".join(map(str, variant.values()))


@cache
def samples():
    return [(variant, subject(**variant).draw(1)) for variant in HOOK_VARIANTS]


def parts_with(hook):
    """Every block that has the hook, with its values and some trait values."""
    return [
        pytest.param(part.item_set, part.of(sample.values), np.ascontiguousarray(sample.theta.T), id=name_of(variant))
        for variant, sample in samples()
        for part in sample.bound_model.parts
        if hasattr(part.item_set, hook)
    ]


@pytest.mark.parametrize(
    ("variant", "check"),
    [
        pytest.param(variant, check, id=f"{name_of(variant)}-{check}")
        for variant in VARIANTS
        for check in CHECKS
        if (variant["model"], check) != ("tirt", "derivatives")  # It has no pullback.
    ],
)
def test_the_contract(variant, check):
    """A check raises with its explanation."""
    assert CHECKS[check](subject(**variant)) > 0


@pytest.mark.parametrize("hook", ["restricted", "chosen", "sample", "utilities", "latent_responses", "scatter"])
def test_every_implementation_of_a_hook_is_tried(hook):
    def descendants(parent):
        return [each for child in parent.__subclasses__() for each in (child, *descendants(child))]

    written = {vars(item_set)[hook] for item_set in descendants(ItemSet) if hook in vars(item_set)}
    written = {method for method in written if not getattr(method, "__isabstractmethod__", False)}
    assert written
    assert {getattr(type(case.values[0]), hook) for case in parts_with(hook)} == written


@pytest.mark.parametrize(("item_set", "values", "theta"), parts_with("restricted"))
def test_a_restricted_block_has_the_same_rows_and_gradient(item_set, values, theta):
    rng = np.random.default_rng(1)
    kept = np.array([rng.permutation(item_set.categories)[:3] for _ in values])
    table, pullback = item_set.curves(values, theta)
    rows, pull_rows = item_set.restricted(kept).curves(values, theta)
    assert_allclose(rows, np.take_along_axis(table, kept[..., None], axis=1), rtol=1e-10)
    counts, every_count = rng.random(rows.shape), np.zeros(table.shape)
    np.put_along_axis(every_count, kept[..., None], counts, axis=1)
    assert_allclose(pull_rows(counts).in_values, pullback(every_count).in_values, rtol=1e-8, atol=1e-10)
    assert item_set.restricted(kept).is_restricted


@pytest.mark.parametrize(("item_set", "values", "theta"), parts_with("restricted"))
def test_the_information_is_that_of_the_whole_table(item_set, values, theta):
    persons, table = np.random.default_rng(1).random((len(values), theta.shape[1])), item_set.curves(values, theta)[0]
    nudges = 1e-6 * np.eye(values.shape[1])
    slopes = np.array([item_set.curves(values + nudge, theta)[0] - table for nudge in nudges]) / 1e-6
    expected = np.einsum("ajcq,bjcq,jq->jab", slopes, slopes / table, persons)
    assert_allclose(item_set.information(values, theta, persons), expected, atol=1e-4)


@pytest.mark.parametrize(("item_set", "values", "theta"), parts_with("chosen"))
def test_chosen_gives_every_entry_of_the_table(item_set, values, theta):
    table = item_set.curves(values, theta)[0]
    for category in range(item_set.categories):
        assert_allclose(item_set.chosen(values, theta, np.full(table[:, 0].shape, category)), table[:, category])


@pytest.mark.parametrize(("item_set", "values", "theta"), parts_with("latent_responses"))
def test_latent_responses_fall_in_each_category_as_often_as_its_curve_says(item_set, values, theta):
    latent, table, rng = item_set.latent_responses(values), item_set.curves(values, theta)[0], np.random.default_rng(1)
    for item in range(2):
        errors = rng.multivariate_normal(latent.loadings[item] @ theta[:, item], latent.residuals[item], 40_000)
        levels = (errors[..., None] > latent.thresholds[item]).sum(axis=2)
        agree = (levels[:, None] == latent.levels) | (latent.levels == MISSING)
        assert_allclose(agree.all(axis=2).mean(axis=0), table[item, :, item], atol=0.01)
        assert_array_equal(np.take_along_axis(agree, latent.deciding[None], axis=2).all(axis=2), agree.all(axis=2))


@pytest.mark.parametrize(("item_set", "values", "theta"), parts_with("scatter"))
def test_scattered_starts_are_other_proper_curves(item_set, values, theta):
    table = item_set.curves(item_set.scatter(values, 3, np.random.default_rng(1)), theta)[0]
    assert_allclose(table.sum(axis=1), 1)
    assert (np.abs(table - item_set.curves(values, theta)[0]).max(axis=(1, 2)) > 1e-3).mean() > 0.8


@pytest.mark.parametrize(
    ("bound_model", "nested"),
    [
        pytest.param(bind(model, sample.bound_model.items), nested, id=f"{name_of(variant)} holds {nested.model.name}")
        for variant, sample in samples()
        for model in [
            sample.bound_model.model.with_settings({"correlation": "free"} if "correlation" in variant else {})
        ]
        if isinstance(model, NeedsRestarts)
        for nested in model.nested()
    ],
)
def test_a_nested_model_keeps_its_curves_when_it_is_embedded(bound_model, nested):
    inner, rng = bind(nested.model, bound_model.items), np.random.default_rng(1)
    theta = rng.standard_normal((inner.trait_count, 16))
    # A second trait that the nested model lacks is the first again, or lies where the nesting puts its mean.
    second = np.full(16, nested.moments["xi_mean"]) if "xi_mean" in nested.moments else theta[-1]
    traits = np.array([theta[0], second])[: bound_model.trait_count]
    for part, smaller in zip(bound_model.parts, inner.parts, strict=True):
        values = rng.standard_normal((len(part.items), smaller.item_set.width))
        table = part.item_set.curves(nested.embed(part.item_set, values), traits)[0]
        assert_allclose(table, smaller.item_set.curves(values, theta)[0], atol=1e-9)
