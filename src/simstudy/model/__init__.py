"""The models that specs can name."""

from simstudy.model.attempts import SirtMM
from simstudy.model.contract import Model
from simstudy.model.logistic import FixedGuessing, OnePL, ThreePL, TwoPL
from simstudy.model.polytomous import Graded, Nominal, PartialCredit
from simstudy.model.sum_score import SumScore

MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (OnePL, TwoPL, FixedGuessing, ThreePL, Graded, PartialCredit, Nominal, SirtMM, SumScore)
}
