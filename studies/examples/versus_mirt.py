from pathlib import Path

import simstudy


def mirt(responses):
    return simstudy.outside("Rscript", Path(__file__).with_name("mirt.R"), data=responses)
