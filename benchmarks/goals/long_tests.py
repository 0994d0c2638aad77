"""How the cost of marginal maximum likelihood on a grid grows with the length of the test."""

from argparse import Namespace

from benchmarks.goals import Program, Row
from benchmarks.tools import duration

MODELS = ("3pl", "gpcm", "mcm", "srm-mc", "mcmo", "b-mirt", "srm-mc-2d", "nrm-2d", "nlm-2d")
SETUP = """
def fit(data): simstudy.fit(data.responses, "{model}", key=data.key, se=False, restarts=0)
fit(simstudy.generate(model="{model}", N=300, J=10))
data = simstudy.generate(model="{model}", N=1000, J={items})
"""


def rows(program: Program, arguments: Namespace) -> list[Row]:
    found = []
    for model in MODELS:
        short, long = (program.cost(SETUP.format(model=model, items=items), "fit(data)").seconds for items in (20, 200))
        result = f"{long / short:.0f}x ({duration(short)} to {duration(long)})"
        found.append(Row(f"10 times J: `{model}`, one climb, from 1,000 x 20", result, "30x"))
    return found
