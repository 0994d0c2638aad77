"""How the cost of marginal maximum likelihood on a grid grows with the length of the test."""

from argparse import Namespace

from benchmarks.goals import Program, Row
from benchmarks.tools import duration

MODELS = ("3pl", "gpcm", "mcm", "srm-mc", "mcmo", "b-mirt", "srm-mc-2d", "nrm-2d", "nlm-2d")
SETUP = """
def fit(data): simstudy.fit(data.responses, "{model}", key=data.key, se=False, **{one_climb})
fit(simstudy.generate(model="{model}", N=300, J=10))
data = simstudy.generate(model="{model}", N=1000, J={items})
"""


def rows(program: Program, arguments: Namespace) -> list[Row]:
    found, one_climb = [], {"restarts": 0} if program.is_current else {}  # The earlier commit always climbs once.
    for model in MODELS:
        setups = (SETUP.format(model=model, items=items, one_climb=one_climb) for items in (20, 200))
        short, long = (program.cost(setup, "fit(data)").seconds for setup in setups)
        result = f"{long / short:.0f}x ({duration(short)} to {duration(long)})"
        found.append(Row(f"10 times J: `{model}`, one climb, from 1,000 x 20", result, "30x"))
    return found
