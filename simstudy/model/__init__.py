"""The models that specs can name. A new file here with a named `Model` adds one."""

from simstudy.model.contract import Model
from simstudy.model.items import Format
from simstudy.registry import discover

_USUAL_FIRST = (
    "logistic",
    "ordinal",
    "rasch",
    "nominal",
    "sum_score",
    "attempts",
    "multiple_response",
    "omissions",
    "two_step",
)
MODELS: dict[str, type[Model]] = discover(__name__, Model, _USUAL_FIRST)
USUAL_MODEL = "2pl"
"""The one that a new spec has, unless it asks for another."""

DESCRIBERS: dict[Format, Model] = {
    model.format: model for model in (MODELS[name]() for name in ("nrm", "sirt-mm", "mrm", "b-mirt"))
}
"""For each format that scoring rules take, the model that describes such items with the fewest assumptions."""

FLAT_LIKELIHOODS = ("4pl", "mcm", "srm-mc")
"""Far apart values give nearly the same curves at any practical N, so only the likelihood ratio tests the truth."""
