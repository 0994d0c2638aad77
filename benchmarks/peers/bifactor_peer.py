from functools import partial

import mirt
import numpy as np
from report import read_table, report

responses = read_table("data")


def values(result):
    found = result.model.parameters
    return np.column_stack([found["general_loadings"], found["intercepts"], found["specific_loadings"]]).ravel()


for nodes in (11, 21):
    fit = partial(mirt.bfactor, responses, np.repeat(range(5), 6), n_quadpts=nodes, compute_standard_errors=False)
    report(f"Python mirt ({nodes} nodes)", fit, values)
