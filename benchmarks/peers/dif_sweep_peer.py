from functools import partial

import mirt
import numpy as np
from report import read_table, report

data = read_table("data")
group, responses = data[:, 0], np.ascontiguousarray(data[:, 1:])

for nodes in (15, 21):
    tests = partial(mirt.multigroup_dif, responses, group, n_quadpts=nodes)
    report(f"Python mirt ({nodes} nodes)", tests, lambda table: np.array(list(table["chi2"])))
