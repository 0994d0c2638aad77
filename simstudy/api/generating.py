"""Draw one data set, and list the models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from simstudy.api.fit_results import group_rows, values_frame, with_scaling_constant
from simstudy.arrays import Floats
from simstudy.data import Outline
from simstudy.fields import Field
from simstudy.files.codes import item_names
from simstudy.files.keys import key_table
from simstudy.files.layout import encode
from simstudy.model import MODELS
from simstudy.simulate.generator import Condition, Sample
from simstudy.spec.cell_settings import CellSettings
from simstudy.spec.condition import resolve_condition
from simstudy.spec.execution import MOST_REPLICATIONS
from simstudy.spec.keys import Keys
from simstudy.spec.models import users_parameters
from simstudy.spec.study import KEYS

WHOLE_LISTS = ("correlation", "covariate_correlation", "booklets", "rank_scores", "model")


@dataclass(frozen=True, eq=False, repr=False)
class Generated:
    """A data set with its true values, which `generate` returns.

    `responses` are coded as in a data file, and `key` is the key file that goes with them, if they need one.
    `truth` has each parameter and trait by name.
    """

    truth: dict[str, Floats]
    """Each parameter and trait by name, with a row for each item or person. The items are the reference group's."""
    key: pd.DataFrame | None
    """Laid out as a key file, if the items have a key or a design."""
    _sample: Sample
    _outline: Outline

    @cached_property
    def responses(self) -> pd.DataFrame:
        """Coded as in a data file. Any `group` and covariates come before the items. It is made when first used."""
        data = self._sample.data
        names, codes = encode(data.items, data.responses)
        responses = pd.DataFrame(codes, columns=names, copy=False)
        if data.covariates is not None:
            responses = pd.DataFrame(data.covariates, columns=list(data.covariate_names)).join(responses)
        if data.groups is not None:
            responses.insert(0, "group", np.array(data.group_names, object)[data.groups])
        return responses

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """The true item parameters of every group, laid out like those of a fit."""
        bound_model = self._sample.bound_model
        rows = group_rows(bound_model.labels, self._outline, true=self._sample.group_values.ravel())
        return values_frame(with_scaling_constant(rows, bound_model.model, "true"))

    @classmethod
    def of(cls, sample: Sample) -> Generated:
        data = replace(sample.data, item_names=tuple(item_names(len(sample.data.items))))
        keys = key_table(data.items, list(data.item_names))
        return cls(sample.truth, pd.DataFrame(keys).convert_dtypes() if keys else None, sample, data.outline)

    def __repr__(self) -> str:
        return f"True values: {', '.join(self.truth)}\n{self.responses!r}"

    def _repr_html_(self) -> str:
        return f"<p>True values: {escape(', '.join(self.truth))}</p>{self.responses.to_html(max_rows=10, max_cols=20)}"


def generate(*, seed: int = 1, replication: int = 1, **conditions: Any) -> Generated:
    """Draw a data set from `conditions`, written as in a spec but with no factors.

    It is the one that a study with the same seed and conditions draws in that replication.

    >>> data = simstudy.generate(model="2pl", N=200, J=3, a=[0.8, 1.0, 1.5])
    >>> data.responses.shape, data.truth["a"].tolist()
    ((200, 3), [0.8, 1.0, 1.5])
    """
    condition = read_condition(conditions, seed)
    return Generated.of(condition.draw(Field.of(replication, "replication").integer(1, MOST_REPLICATIONS)))


def read_condition(conditions: dict[str, Any], seed: int) -> Condition:
    origin = Field.of(conditions, "conditions")
    keys = Keys(users_parameters(origin))
    given = {keys.require(key, field): field for key, field in origin.named().items()}
    # With no factors here, a list can only be a value for each item.
    lists = {key: field for key, field in given.items() if isinstance(field.value, list) and key not in WHOLE_LISTS}
    given |= {key: field.holding({"each": field}) for key, field in lists.items()}
    settings = CellSettings(given, origin)
    condition = resolve_condition(settings, KEYS["seed"].read(Field.of(seed, "seed")), "redraw")
    settings.refuse_unread(condition.model.name)
    return condition


def models() -> pd.DataFrame:
    """List each model with its traits, methods, settings and the generating default of each parameter.

    >>> simstudy.models().set_index("model").loc["2pl", "summary"]
    'Two-parameter logistic model'
    """
    rows = []
    for model in (kind() for kind in MODELS.values()):
        alternatives = {name: other for pair in model.alternatives.items() for name, other in (pair, pair[::-1])}
        defaults = {
            f"{name} (or {alternatives[name]})" if name in alternatives else name: str(Field.of(default))
            for name, default in model.defaults().items()
        }
        rows.append(
            {
                "model": model.name,
                "summary": model.summary,
                "traits": list(model.traits),
                "methods": list(model.methods),
                "settings": dict(model.item_settings) | {key: model.setting(key) for key in model.settings},
                "parameters": defaults,
            }
        )
    return pd.DataFrame(rows)
