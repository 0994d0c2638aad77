from functools import partial

import mirt
import numpy as np
from report import read_table, report

data = read_table("data")
group, responses = data[:, 0], np.ascontiguousarray(data[:, 1:])


def values(result):
    items, focal = result.model.get_group_parameters(0), result.latent_distributions[1]
    slopes = items["discrimination"]
    return np.r_[np.column_stack([slopes, -slopes * items["difficulty"]]).ravel(), focal.mean, focal.cov[0]]


for nodes in (15, 21):
    fit = partial(mirt.fit_multigroup, responses, group, invariance="scalar", n_quadpts=nodes)
    report(f"Python mirt ({nodes} nodes)", fit, values)
