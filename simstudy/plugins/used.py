"""The users' code that a model or a condition runs."""

from simstudy.model.contract import Model
from simstudy.model.mixed import Mixed
from simstudy.plugins.code import Code
from simstudy.plugins.item_model import UsersModel
from simstudy.plugins.plain_study import PlainCondition
from simstudy.plugins.step import UsersStep
from simstudy.simulate.generator import Condition


def model_codes(model: Model) -> tuple[Code, ...]:
    members = model.members if isinstance(model, Mixed) else (model,)
    return tuple(member.code for member in members if isinstance(member, UsersModel))


def condition_codes(condition: Condition | PlainCondition) -> tuple[Code, ...]:
    if isinstance(condition, PlainCondition):
        return condition.codes
    steps = dict.fromkeys(group.step.call.code for group in condition.each_group if isinstance(group.step, UsersStep))
    return (*model_codes(condition.model), *steps)
