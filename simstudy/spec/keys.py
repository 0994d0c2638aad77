"""The keys that `conditions` may have. A model adds its own settings and parameters to those declared here."""

import re
from collections.abc import Iterable
from functools import cache

from simstudy.errors import suggest
from simstudy.fields import Field, spelt_as
from simstudy.files.layout import MOST_CATEGORIES, MOST_ITEMS
from simstudy.model import MODELS
from simstudy.model.formats import ITEM_TYPES, MOST_SELECTABLE
from simstudy.model.loadings import MOST_TRAITS
from simstudy.model.notation import meaning_of_capital_d
from simstudy.model.scaling_constant import SCALING_KEY
from simstudy.settings import (
    MAPPING,
    NUMBER,
    Choice,
    Deferred,
    Number,
    ReadBy,
    Section,
    Setting,
    Whole,
    any_of,
    one_or_more,
)
from simstudy.simulate.violations import LOG_ODDS, Careless, NotReached, OmissionsByResponse
from simstudy.spec.values import CODE, TRUE_VALUE

MOST_PERSONS = 10_000_000
OMISSION_RATE = Number(0, 0.99)
GENERATE = "generate"

TEST_KEYS = {
    "model": Setting(
        None,
        Deferred(any_of({"enum": list(MODELS)}, CODE, MAPPING)),
        "The generating model: a name, [your file](extending.md#a-model), or [several](spec.md#mixed-item-models). "
        "`generate` replaces it in [a study with no item model](extending.md#a-study-with-no-item-model).",
    ),
    "N": Setting(None, Whole(1, MOST_PERSONS), "Persons. A table of their traits can give the number instead."),
    "J": Setting(None, Whole(1, MOST_ITEMS), "Items. A table of their parameters can give the number instead."),
    "theta": Setting(
        None,
        TRUE_VALUE,
        "The true distribution of the trait. It serves all of `theta1`, `theta2`, ..., and may be an `mvnormal`.",
        "standard normal",
    ),
    "xi": Setting(None, TRUE_VALUE, "The true distribution of the propensity to omit.", "standard normal"),
    "eta": Setting(None, TRUE_VALUE, "The true distribution of the second trait.", "standard normal"),
    "correlation": Setting(
        None,
        Deferred(any_of(one_or_more(one_or_more(NUMBER)), MAPPING)),
        "The true correlation of the traits. It is one number, `{matrix: [[1, 0.3], [0.3, 1]]}`, or `{file: r.csv}`.",
        "the model's",
    ),
    "parameters": Setting(None, Deferred(), "[One table](spec.md#a-table-as-the-truth) of every true item parameter."),
    "parameter_draws": Setting(
        None,
        Deferred(),
        "Beside `parameters`, a file of [plausible values](sample-size.md#allowing-for-the-pilots-uncertainty) of the "
        "item parameters. Each replication picks one set as its truth.",
    ),
    "booklets": Setting(
        None,
        Deferred(any_of(NUMBER, {"type": ["array", "object"]})),
        "A number of booklets, each with two neighbouring clusters of the items; or "
        "`{items: [[1-10], [6-15, 20]], sizes: [2, 1]}`. Items outside a person's booklet are missing.",
    ),
    "items_per_person": Setting(
        None,
        Whole(1, 10**6),
        "Gives each person this many of the items, or of their booklet's, at random. The others are missing.",
        default_text="all",
    ),
    "groups": Setting(
        None,
        Deferred(MAPPING),
        "[Groups of persons](groups.md) by name, each with what sets it apart. The first is the reference.",
        example="{reference: {}, focal: {theta: {dist: normal, mean: -0.5}}}",
    ),
    "covariates": Setting(
        None,
        Deferred(MAPPING),
        "[Variables of the persons](groups.md#covariates) by name, each with a distribution and its `effect` on the "
        "trait. `theta` is then what they leave unexplained.",
        example="{age: {dist: normal, effect: 0.3}}",
    ),
    "covariate_correlation": Setting(
        None,
        Deferred(any_of(one_or_more(one_or_more(NUMBER)), MAPPING)),
        "The true correlation of the covariates, written like `correlation`.",
        "0",
    ),
    "spread": Setting(
        "even",
        Choice(("even", "random")),
        "With a multiple-response `item_type`, a model of ordered or nominal items draws partial scores. Each is "
        "shared among the responses that earn it: `even`, or by `random` weights.",
    ),
}

VIOLATIONS = {
    "local_dependence": Setting(
        None,
        # A model that has a parameter for it takes any true value.
        ReadBy(Number(0, 10).read, TRUE_VALUE.schema()),
        "The SD of testlet effects. These are normal, and are added to `theta` for each person and testlet. "
        "A model with a parameter for local dependence takes the value as that parameter.",
        example="[0, 0.5]",
    ),
    "testlets": Setting(
        5,
        Deferred(any_of(NUMBER, MAPPING)),
        "The number of consecutive items in a testlet, or each item's testlet, with 0 for none: "
        "`{each: [1, 1, 2, 2, 0]}`.",
    ),
    "careless": Setting(
        0,
        Section(Careless, short_for="persons"),
        "The share of persons who answer carelessly. It may also be a mapping, with the keys below.",
        example="[0, 0.1]",
    ),
    "not_reached": Setting(
        0,
        Section(NotReached, short_for="persons"),
        "The share of persons who run out of time. It may also be a mapping, with the keys below.",
        example="[0, 0.2]",
    ),
    "omission_rate": Setting(
        0,
        ReadBy(OMISSION_RATE.read, any_of(OMISSION_RATE.schema(), Section(OmissionsByResponse).schema())),
        "The share of responses that are omitted. It may [depend on the response](spec.md#omissions-that-depend-on-the-"
        "response). A model of omissions reaches this rate through its own process.",
        example="[0.05, 0.2]",
    ),
    "omission_slope": Setting(
        0,
        LOG_ODDS,
        "The change in the log odds of an omission for each SD of the first trait. It is negative if low scorers "
        "omit more. The mean rate stays.",
    ),
    "step": Setting(
        "none",
        Deferred(any_of({"enum": ["none"]}, CODE, MAPPING)),
        "[Your function](extending.md#functions) that changes the responses, as `file.py:name`.",
    ),
}
"""In the order in which they apply."""

GENERAL_KEYS = TEST_KEYS | VIOLATIONS


def _read_key(field: Field) -> int | tuple[int, ...]:
    """One option's number or letter, or a 0 or 1 for each option. 10 and 11 are options."""
    entries = field.entries()
    if len(entries) > 1:
        return tuple(entry.integer(0, 1) for entry in entries[: MOST_SELECTABLE + 1])
    text = entries[0].text()
    if re.fullmatch(rf"0[01]|[01]{{3,{MOST_SELECTABLE}}}", text):
        return tuple(map(int, text))
    if re.fullmatch("[A-Za-z]", text):
        return ord(text.upper()) - ord("A") + 1
    return entries[0].integer(1, MOST_CATEGORIES)


def _read_design(field: Field) -> tuple[int, ...]:
    traits = tuple(entry.integer(-MOST_TRAITS, MOST_TRAITS) for entry in field.entries())
    if 0 in traits or len(set(map(abs, traits))) < len(traits):
        field.refuse("different traits, numbered from 1, and negative where keyed in reverse")
    return traits


ITEM_SETTINGS = {
    "options": Setting(None, Whole(2, MOST_CATEGORIES), "Options, categories or statements of an item."),
    "attempts": Setting(None, Whole(1, MOST_CATEGORIES), "The most attempts allowed.", example="2"),
    "item_type": Setting(
        None,
        Choice(tuple(ITEM_TYPES)),
        "The response format. It is `mtf`, `cms` or `select-n` for multiple responses, and `rank`, `pick`, `mole` or "
        "`graded` for forced choice. By default it is that of the key's file, or else the first.",
    ),
    "keyed": Setting(
        None, Whole(1, MOST_SELECTABLE), "How many options are right. By default half are; which is drawn.", example="2"
    ),
    "key": Setting(
        None,
        ReadBy(_read_key, one_or_more({"type": ["string", "integer"]})),
        "The right option, or a 0 or 1 for each option. Give a letter or a number from 1, patterns as in "
        "`{each: [01100, 10010]}`, or a [key file](data.md#keys).",
        example="{file: key.csv}",
    ),
    "design": Setting(
        None,
        ReadBy(_read_design, one_or_more(NUMBER)),
        "Each item's traits, negative where keyed in reverse. Write them as in `{each: [[1], [2], [1, -2]]}`, or name "
        "a key file. By default each trait gets a run of items, and forced-choice blocks are balanced.",
        example="{file: key.csv}",
    ),
    "keying": Setting(
        None,
        Choice(("same", "mixed")),
        "Whether an item's statements are all keyed in one direction. In balanced blocks it is `same`, or by default "
        "`mixed`.",
    ),
    "categories": Setting(None, Whole(2, 20), "Grades of a `graded` pair. There are 5 by default."),
}
"""Each kind reads one item's value. The models that take a setting give its default."""


@cache
def model_settings() -> dict[str, Setting]:
    """Return the settings of all built-in models, such as `traits`."""
    found: dict[str, Setting] = {}
    for model in MODELS.values():
        found |= {key: declared for key, declared in model().settings.items() if key not in found}
    return found


def built_in_settings() -> tuple[str, ...]:
    return (*ITEM_SETTINGS, *model_settings())


@cache
def built_in_keys() -> tuple[str, ...]:
    keys = [*GENERAL_KEYS, *built_in_settings()]
    for model in (kind() for kind in MODELS.values()):
        keys += [*model.defaults(), *model.alternatives, *model.alternatives.values()]
    return tuple(dict.fromkeys(keys))


class Keys:
    """The keys of one study, which may be written in any letter case."""

    def __init__(self, users_names: Iterable[str] = (), built_in: bool = True) -> None:
        """`users_names` are those that users' models or functions bring."""
        self._built_in = built_in
        keys = (*built_in_keys(), *users_names) if built_in else users_names
        self._keys = [key for key in dict.fromkeys(keys) if key != SCALING_KEY or not built_in]

    def standard(self, written: str, field: Field) -> str | None:
        """Return the key that `written` names when it has this value, or None."""
        key = spelt_as(written, self._keys)
        if not self._built_in:
            return key
        if written == SCALING_KEY:
            return meaning_of_capital_d(field)
        if key is None and any(kind().takes(written.lower()) for kind in MODELS.values()):
            return written.lower()
        return key

    def require(self, written: str, field: Field) -> str:
        key = self.standard(written, field)
        if not key:
            field.fail(f"is not a setting. {suggest(written, self._keys)}")
        return key
