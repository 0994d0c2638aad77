"""The models that specs can name."""

from simstudy.model.attempts import SirtMM
from simstudy.model.contract import Model
from simstudy.model.forced_choice import Mgppm, Rank2PL
from simstudy.model.logistic import FixedGuessing, OnePL, ThreePL, TwoPL
from simstudy.model.multiple_response import Mrm, MrmLD
from simstudy.model.nominal import Nominal, NominalWithPull
from simstudy.model.omissions import BMirt, Mcmo, MultipleChoice
from simstudy.model.ordinal import Graded, PartialCredit
from simstudy.model.sum_score import SumScore
from simstudy.model.thurstonian import Thurstonian
from simstudy.model.two_step import NestedLogit, NestedLogitWithEta, SrmMC, SrmMCWithEta

MODELS: dict[str, type[Model]] = {
    model.name: model
    for family in (
        (OnePL, TwoPL, FixedGuessing, ThreePL, Graded, PartialCredit, Nominal, SumScore, SirtMM),
        (Mrm, MrmLD),
        (MultipleChoice, Mcmo, BMirt),
        (SrmMC, SrmMCWithEta, NominalWithPull, NestedLogit, NestedLogitWithEta),
        (Mgppm, Rank2PL, Thurstonian),
    )
    for model in family
}
