"""Not knowing and omitting: the MCM, the MCMO (Kreitchmann et al., 2018) and B-MIRT (Holman and Glas, 2005)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats, Ints, Responses
from simstudy.model.abilities import (
    HasLocalPeaks,
    trait_differences,
)
from simstudy.model.citation import Citation
from simstudy.model.contract import (
    ItemModel,
    MayBeUnidentified,
    Model,
    NeedsRestarts,
    Nested,
    same_values,
)
from simstudy.model.formats import (
    OMISSIONS,
    ORDERED,
)
from simstudy.model.item_set import Curves, Gradient, ItemSet, Margins
from simstudy.model.items import Format, Item
from simstudy.model.links import (
    TINY,
    compiled_curves,
    logistic,
    random_tail,
    rescale_linear,
    softmax,
    take_over,
    whole_lanes,
)
from simstudy.model.logistic import STANDARD_NORMAL, USUAL_SLOPES
from simstudy.model.mixture import Mixture, Runs
from simstudy.model.nominal import Nominal, SingleAnswer
from simstudy.model.ordinal import PartialCreditItems
from simstudy.model.state_kernels import guessing_gradient, guessing_table
from simstudy.parameters import INTERCEPT_BOUNDS, SLOPE_BOUNDS, Parameter
from simstudy.settings import FREE
from simstudy.traits.normal import (
    CORRELATION,
    Moment,
    NormalTraits,
    correlation_setting,
    mean_setting,
    variance_setting,
)

GUESS_LOGITS = {"dist": "normal", "mean": 0, "sd": 0.5}
MANY_OMISSIONS = 0.25


class MultipleChoiceItems(HasLocalPeaks):
    """A nominal model of latent states: not knowing, or believing in one option. Those who do not know guess.

    P(option k) = T_k + T_0 softmax(d_prime)_k, with the key's a, c and d_prime at 0, where
    T = softmax(a theta + c) over the states (Thissen and Steinberg, 1984).
    """

    steep_traits = (0,)

    def __init__(self, items: Sequence[Item], first_option: int = 0) -> None:
        super().__init__(items)
        self.options = self.categories - first_option
        self.other_starts = 2 * (self.options + 1)
        self.keyed = np.array([item.key for item in items]) - first_option == np.arange(self.options)
        options = range(1, self.options + 1)
        self.parameters = (
            Parameter("a0", "slope of not knowing", SLOPE_BOUNDS),
            Parameter("a", "slope of a belief", SLOPE_BOUNDS, options, fixed=self.keyed),
            Parameter("c0", "intercept of not knowing"),
            Parameter("c", "intercept of a belief", indices=options, fixed=self.keyed),
            Parameter("d_prime", "guessing logit", indices=options, fixed=self.keyed),
        )
        self.slopes, self.intercepts = slice(self.options + 1), slice(self.options + 1, 2 * self.options + 2)

    def curves(self, values: Floats, theta: Floats) -> Curves:
        guesses, omitting = softmax(values[:, self.columns["d_prime"]].copy()), whole_lanes(self.omitting(theta))
        return compiled_curves((guessing_table, guessing_gradient), self.categories, values, theta, guesses, omitting)

    def omitting(self, theta: Floats) -> Floats:
        """Return the chances that those who do not know answer, and that they omit, shaped (2, points)."""
        return np.array([[1.0], [0.0]]).repeat(theta.shape[1], axis=1)

    def start(self, margins: Margins) -> Floats:
        shares = margins.shares[:, -self.options :]
        return self.start_from(margins, np.maximum(self.options * shares.min(axis=1, keepdims=True) / 2, 0.01), 0.0)

    def start_from(self, margins: Margins, not_knowing: Floats, omitted: Floats | float) -> Floats:
        shares, trends = (each[:, -self.options :] for each in margins)
        believing = np.maximum(shares - (not_knowing - omitted) / self.options, shares / 3)
        slopes = 1.3 * (trends - trends[self.keyed][:, None])
        lowest = np.minimum(slopes.min(axis=1, keepdims=True), 0.0) - 0.7
        slopes, states = np.hstack([lowest, slopes]), np.hstack([not_knowing, believing]) + 1e-4
        intercepts = np.log(states) - 0.15 * (slopes - (states * slopes).sum(axis=1, keepdims=True)) ** 2
        intercepts -= intercepts[:, 1:][self.keyed][:, None]
        return np.hstack([slopes, intercepts, np.zeros(shares.shape)])

    def scatter(self, values: Floats, turn: int, rng: Generator) -> Floats:
        """Each state in turn takes over each end of the trait. In restarts, each item has a random state."""
        count = len(values)
        states = np.full(count, turn // 2) if turn < self.other_starts else rng.integers(-1, self.options + 1, count)
        tail = random_tail(count, turn, rng)
        return self.from_states(*take_over(values[:, self.slopes], values[:, self.intercepts], states.clip(0), tail))

    def from_states(self, slopes: Floats, intercepts: Floats) -> Floats:
        """Return the values for these logits of the states, with guesses spread evenly."""
        from_key = [each - each[:, 1:][self.keyed][:, None] for each in (slopes, intercepts)]
        return np.hstack([*from_key, np.zeros(self.keyed.shape)])

    def from_nominal(self, values: Floats) -> Floats:
        """Without omissions, the NRM is the case in which everybody believes in some option."""
        slopes, intercepts = np.hsplit(values, 2)
        never = intercepts[self.keyed] + INTERCEPT_BOUNDS[0]
        return self.from_states(np.column_stack([slopes[self.keyed], slopes]), np.column_stack([never, intercepts]))

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        return rescale_linear(values, self.slopes, self.intercepts, mean[0], sd[0])

    def direction(self, values: Floats) -> Floats:
        return -values[:, self.slopes].sum().reshape(1)


class OmittingItems(MultipleChoiceItems):
    """Those who do not know omit with probability logistic(xi), and otherwise guess."""

    def __init__(self, items: Sequence[Item]) -> None:
        super().__init__(items, first_option=1)

    def omitting(self, theta: Floats) -> Floats:
        return np.array(logistic(-theta[1]))

    def landmarks(self, theta: Floats) -> tuple[Floats, Floats]:
        """The curves are a mixture of those of persons who never omit, and of those who always do."""
        abilities, places = np.unique(theta[0], return_inverse=True)
        shares = np.zeros((len(abilities), 2, len(places)))
        shares[places, :, np.arange(len(places))] = self.omitting(theta).T
        return np.array([abilities.repeat(2), np.tile([-40.0, 40.0], len(abilities))]), shares.reshape(-1, len(places))

    def start(self, margins: Margins) -> Floats:
        omitted = margins.shares[:, :1]
        return self.start_from(margins, np.minimum(2 * omitted, (1 + omitted) / 2), omitted)

    def from_nominal(self, values: Floats) -> Floats:
        """If all who do not know omit, each state is a category of the NRM."""
        return self.from_states(*np.hsplit(values, 2))

    def direction(self, values: Floats) -> Floats:
        return np.r_[super().direction(values), 1.0]


class BetweenItemItems(ItemSet):
    """An item is omitted with probability logistic(alpha xi + delta). An answer follows the GPCM in theta."""

    def __init__(self, items: Sequence[Item]) -> None:
        super().__init__(items)
        self.answers = PartialCreditItems([Item(ORDERED, self.categories - 1)] * len(items), 1)
        a, d = self.answers.parameters
        self.parameters = (
            a,
            replace(d, indices=None) if d.size == 1 else d,
            Parameter("alpha", "omission slope", SLOPE_BOUNDS),
            Parameter("delta", "omission intercept"),
        )

    def curves(self, values: Floats, theta: Floats) -> Curves:
        runs = Runs(theta[0])
        answers, pull_answers = self.answers.curves(values[:, :-2], runs.trait[None])
        components = np.zeros((2, len(values), self.categories, len(runs.trait)))
        components[0, :, 1:], components[1, :, 0] = answers, 1.0
        mixture = Mixture(components, values[:, -2:-1] * theta[1] + values[:, -1:], runs)

        def pullback(counts: Floats) -> Gradient:
            assert pull_answers is not None
            in_components, by_logit = mixture.pullback(counts)
            by_answer = pull_answers(in_components[0, :, 1:]).in_values

            def in_trait(trait: int) -> Floats:
                return values[:, -2] @ by_logit if trait == 1 else trait_differences(self, values, theta, counts, 0)

            return Gradient(np.column_stack([by_answer, by_logit @ theta[1], by_logit.sum(axis=1)]), in_trait)

        return mixture.table, pullback

    def start(self, margins: Margins) -> Floats:
        omitted = margins.shares[:, :1]
        shares, trends = margins.shares[:, 1:] / (1 - omitted + TINY), margins.trends[:, 1:]
        answers = self.answers.start(Margins(shares, trends - (shares * trends).sum(axis=1, keepdims=True)))
        return np.hstack([answers, (omitted > 0) * 1.0, 1.15 * np.log((omitted + TINY) / (1 - omitted + TINY))])

    def rescale(self, values: Floats, mean: Floats, sd: Floats) -> Floats:
        omissions = rescale_linear(values[:, -2:], slice(1), slice(1, 2), mean[1], sd[1])
        return np.hstack([self.answers.rescale(values[:, :-2], mean[:1], sd[:1]), omissions])

    def direction(self, values: Floats) -> Floats:
        return values[:, [0, -2]].sum(axis=0)


@dataclass(frozen=True)
class MultipleChoice(SingleAnswer, NeedsRestarts):
    name = "mcm"
    summary = "Multiple-choice model: those who do not know guess"
    citation = Citation("multiple-choice model", "MCM", "Thissen & Steinberg, 1984", options="options")
    item_settings: ClassVar = {"options": 3, "key": None}
    restarts = 32

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        return MultipleChoiceItems(items)

    def nested(self) -> tuple[Nested, ...]:
        return (Nested(Nominal(), MultipleChoiceItems.from_nominal, {}),)

    def item(self, **described: Any) -> Item:
        return super().item(**described | {"key": described.get("key") or described["options"]})

    def defaults(self) -> dict[str, Any]:
        slopes = STANDARD_NORMAL | {"shared": 0.65}
        means = {"a0": slopes | {"mean": -2}, "a": slopes | {"mean": -1}, "c0": STANDARD_NORMAL | {"mean": -0.99}}
        return means | {"c": STANDARD_NORMAL | {"mean": -0.5}, "d_prime": GUESS_LOGITS}

    def priors(self, method: str) -> dict[str, Any]:
        return {"d_prime": GUESS_LOGITS}

    def objection(self, item: Item) -> str | None:
        if item.format is self.format and not item.key:
            return "needs the key of each item"
        return super().objection(item) if item.format is self.format else Model.objection(self, item)


@dataclass(frozen=True)
class WithXi(Model, MayBeUnidentified):
    format: ClassVar[Format] = OMISSIONS

    @property
    def traits(self) -> tuple[str, ...]:
        return ("theta", "xi")

    def data_objection(self, responses: Responses) -> str | None:
        return None if (responses == 0).any() else "no response is an omission, so xi is not identified"


@dataclass(frozen=True)
class Mcmo(WithXi, MultipleChoice):
    name = "mcmo"
    summary = "Multiple-choice model in which those who do not know may omit"
    citation = Citation("multiple-choice model for omissions", "MCMO", "Kreitchmann et al., 2018", options="options")
    violation_parameters: ClassVar = {"omission_rate": "c0"}
    restarts = 0
    correlation: Moment = correlation_setting(0.0)
    xi_mean: Moment = mean_setting(FREE, "xi")
    xi_variance: Moment = variance_setting(FREE, "xi")

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        return OmittingItems(items)

    def restarts_for(self, totals: Floats) -> int:
        """With many omissions, the likelihood has peaks that only several items reach together."""
        return 12 if totals[:, 0].sum() > MANY_OMISSIONS * totals.sum() else self.restarts

    def nested(self) -> tuple[Nested, ...]:
        if self.correlation == "free":
            return (Nested(replace(self, correlation=0.0), same_values, {CORRELATION: 0.0}),)
        always_omitting = Nested(Nominal(), OmittingItems.from_nominal, {"xi_mean": np.inf, "xi_variance": 0.0})
        return (always_omitting,) if self.xi_mean == "free" else ()

    def item(self, **described: Any) -> Item:
        options = described["options"]
        return Item(self.format, options + 1, options, (described.get("key") or options,))

    def distribution(self) -> NormalTraits:
        normal = NormalTraits(self.traits, absolute_trait="xi", meaning=self.name)
        return normal.stating(correlation=self.correlation, xi_mean=self.xi_mean, xi_variance=self.xi_variance)


@dataclass(frozen=True)
class BMirt(WithXi, ItemModel):
    name = "b-mirt"
    summary = "One trait for omitting and another for the score of an answer; the 2PL form has 2 options"
    citation = Citation("between-item two-trait model of omissions", "B-MIRT", "Holman & Glas, 2005", options="options")
    item_settings: ClassVar = {"options": 2}
    violation_parameters: ClassVar = {"omission_rate": "delta"}
    correlation: Moment = correlation_setting(FREE)

    def item_set(self, items: Sequence[Item]) -> ItemSet:
        return BetweenItemItems(items)

    def item(self, **described: Any) -> Item:
        if described.get("key"):
            return Mcmo().item(**described)
        return Item(self.format, described["options"] + 1)

    def defaults(self) -> dict[str, Any]:
        return {
            "a": USUAL_SLOPES,
            "d": STANDARD_NORMAL,
            "alpha": USUAL_SLOPES,
            "delta": STANDARD_NORMAL | {"mean": -2.5},
        }

    def distribution(self) -> NormalTraits:
        return NormalTraits(self.traits, meaning=self.name).stating(correlation=self.correlation)

    def recode(self, item: Item) -> tuple[Item, Ints] | None:
        if item.format is not self.format or not item.key:
            return None
        codes = np.arange(item.categories)
        return Item(self.format, 3), np.minimum(codes, 1) + (codes == item.key[0])
