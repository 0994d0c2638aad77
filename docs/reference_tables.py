"""Rewrite the manual's tables of settings from their declarations: `python docs/reference_tables.py`.

A table stands between `<!-- table: NAME -->` and `<!-- end of table -->`, where NAME is one of TABLES.
"""

import re
from pathlib import Path

from simstudy.api.dif_table import DifChoices
from simstudy.api.reading import DATA_KEYS
from simstudy.distributions.base import DISTRIBUTIONS, UNIVARIATE_KEYS
from simstudy.linking.constants import Link
from simstudy.metrics.recovery import Recovery
from simstudy.metrics.rise import Rise
from simstudy.metrics.uncertainty import Coverage, Power
from simstudy.model import MODELS
from simstudy.runs.clusters.profile import Profile
from simstudy.settings import REQUIRED, Choice, settings_of
from simstudy.simulate.violations import Careless, NotReached, OmissionsByResponse
from simstudy.spec.adaptive import ADAPTIVE_KEYS
from simstudy.spec.execution import PrecisionKeys
from simstudy.spec.fits import FIT_KEYS
from simstudy.spec.groups import GROUP_KEYS
from simstudy.spec.keys import ITEM_SETTINGS, TEST_KEYS, VIOLATIONS, model_settings
from simstudy.spec.known import KNOWN_KEYS
from simstudy.spec.presentation import FIGURE_KINDS, KIND, FigureSpec, TableSpec
from simstudy.spec.query import QUERY_KEYS
from simstudy.spec.solve import SolveKeys
from simstudy.spec.study import KEYS
from simstudy.spec.values import DRAW_KEYS

DOCS = Path(__file__).parent
TABLE = re.compile(r"<!-- table: ([\w ]+) -->\n.*?<!-- end of table -->", re.DOTALL)
UNLISTED = {"direct"}
"""Choices that a model makes by itself."""


def markdown(header, rows):
    def line(cells):
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def ticked(words):
    return ", ".join(f"`{word}`" for word in words)


def default_of(declared):
    value = declared.default
    if declared.default_text or value in (None, "", ()):
        return declared.default_text
    if value is REQUIRED:
        return "required"
    if isinstance(value, bool | str):
        return f"`{str(value).lower()}`"
    return f"{value:,g}".replace("e-0", "e-")


def meaning_of(declared):
    choices = [word for word in declared.kind.words if word not in UNLISTED] if type(declared.kind) is Choice else []
    if all(f"`{word}`" in declared.description for word in choices):
        return declared.description
    return f"{declared.description} Choices: {ticked(choices)}."


def settings_table(declared):
    """Keys that say the same share a row, and a column of no defaults is left out."""
    keys_by_text = {}
    for key, entry in declared.items():
        keys_by_text.setdefault((default_of(entry), meaning_of(entry)), []).append(key)
    rows = [(ticked(keys), default, meaning) for (default, meaning), keys in keys_by_text.items()]
    if any(default for _, default, _ in rows):
        return markdown(("key", "default", "meaning"), rows)
    return markdown(("key", "meaning"), [(keys, meaning) for keys, _, meaning in rows])


def models_table(only_in_fits):
    """The traits' moments, and the settings of a model that generates nothing, are only for fits."""
    rows = []
    for key, declared in model_settings().items():
        models = [model for model in (kind() for kind in MODELS.values()) if key in model.settings]
        if only_in_fits == all(key in m.distribution().stated_names or not m.defaults() for m in models):
            defaults = {default_of(model.settings[key]) for model in models}
            default = defaults.pop() if len(defaults) == 1 else "the model's"
            rows.append((f"`{key}`", ticked(model.name for model in models), default, meaning_of(declared)))
    return markdown(("key", "models", "default", "meaning"), rows)


def figure_kinds_table():
    rows = []
    for name, kind in FIGURE_KINDS.items():
        rows.append(
            (f"`{name}` (default)" if name == KIND.default else f"`{name}`", kind.shows, ticked(kind.layout_keys))
        )
    return markdown(("`kind`", "shows", "own keys"), rows)


def distributions_table():
    rows = []
    for name, kind in sorted(DISTRIBUTIONS.items(), key=lambda entry: not entry[1].univariate):
        arguments = []
        for key, declared in kind.arguments().items():
            default = f" ({default_of(declared)})" if default_of(declared) else ""
            arguments.append(f"`{key}`{default}: {declared.description}")
        rows.append((f"`{name}`", "<br>".join(arguments)))
    return markdown(("`dist`", "arguments, with their defaults"), rows)


def beyond_recovery(metric):
    return {key: declared for key, declared in settings_of(metric).items() if key not in settings_of(Recovery)}


TABLES = {
    "study": settings_table(KEYS),
    "solve": settings_table(settings_of(SolveKeys)),
    "conditions": settings_table(TEST_KEYS),
    "items": settings_table(ITEM_SETTINGS),
    "structure": models_table(only_in_fits=False),
    "distributions": distributions_table(),
    "any distribution": settings_table(UNIVARIATE_KEYS),
    "draws": settings_table(DRAW_KEYS),
    "violations": settings_table(VIOLATIONS),
    "careless": settings_table(settings_of(Careless)),
    "not reached": settings_table(settings_of(NotReached)),
    "group": settings_table(GROUP_KEYS),
    "dif": settings_table(settings_of(DifChoices)),
    "link": settings_table(settings_of(Link)),
    "omissions": settings_table(settings_of(OmissionsByResponse)),
    "fit": settings_table(FIT_KEYS),
    "fit by model": models_table(only_in_fits=True),
    "known": settings_table(KNOWN_KEYS),
    "adaptive": settings_table(ADAPTIVE_KEYS),
    "reading": settings_table(DATA_KEYS),
    "choosing": settings_table(QUERY_KEYS),
    "tables": settings_table(settings_of(TableSpec)),
    "precision": settings_table(settings_of(PrecisionKeys)),
    "profile": settings_table(settings_of(Profile)),
    "recovery": settings_table(settings_of(Recovery)),
    "intervals and tests": settings_table(beyond_recovery(Coverage) | beyond_recovery(Power)),
    "rise": settings_table(settings_of(Rise)),
    "figure kinds": figure_kinds_table(),
    "figures": settings_table(settings_of(FigureSpec)),
}


def with_current_tables(page):
    # Blank lines keep a table apart from the comments around it.
    return TABLE.sub(lambda found: f"<!-- table: {found[1]} -->\n\n{TABLES[found[1]]}\n\n<!-- end of table -->", page)


if __name__ == "__main__":
    for path in sorted(DOCS.glob("*.md")):
        text = path.read_text(encoding="utf-8")
        if (current := with_current_tables(text)) != text:
            path.write_text(current, encoding="utf-8", newline="\n")
            print(f"Rewrote {path.name}.")
