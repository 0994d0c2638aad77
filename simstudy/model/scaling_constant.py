"""The scaling constant D, under which the slopes of a logistic model are close to those of the normal ogive."""

from dataclasses import dataclass

from simstudy.fields import Field
from simstudy.model.contract import Model
from simstudy.settings import Number, ReadBy, setting

SCALING_KEY = "D"
LARGEST_CONSTANT = 1.9
"""All constants in use lie below it, and a D of 2 or more is likelier to be a number of dimensions."""


def _read_constant(field: Field) -> float:
    number = field.plain()
    if not isinstance(number, int | float) or not 1 <= number <= LARGEST_CONSTANT:
        field.refuse(
            f"a scaling constant from 1 to {LARGEST_CONSTANT}. The intercept is d, in lower case, and the number "
            "of dimensions is traits"
        )
    return float(number)


@dataclass(frozen=True, kw_only=True)
class TakesScalingConstant(Model):
    scaling_constant: float = setting(
        1.0,
        ReadBy(_read_constant, Number(1, LARGEST_CONSTANT).schema()),
        "The [scaling constant](spec.md#the-scaling-constant), such as 1.7, that multiplies a theta + d.",
        key=SCALING_KEY,
    )


def scaling_constant_of(model: Model) -> float:
    """Return the model's D, or that of the first part of a mixed test which takes one."""
    takers = (member for member, _ in model.sections(1) if isinstance(member, TakesScalingConstant))
    return next((member.scaling_constant for member in takers), 1.0)
