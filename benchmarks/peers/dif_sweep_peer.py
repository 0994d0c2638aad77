from functools import partial

import numpy as np
from mirt.multigroup.dif import run_multigroup_dif  # multigroup_dif adds a data frame, and needs pandas for it.
from report import read_table, report

data = read_table("data")
group, responses = data[:, 0], np.ascontiguousarray(data[:, 1:])

for nodes in (15, 21):
    tests = partial(run_multigroup_dif, responses, group, n_quadpts=nodes)
    report(f"Python mirt ({nodes} nodes)", tests, lambda table: np.array([row.chi2 for row in table.rows]))
