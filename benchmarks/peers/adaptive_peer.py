import mirt
import numpy as np
from report import read_table, report

(a, d, g), theta = read_table("bank", float).T, read_table("persons", float)
model = mirt.ThreeParameterLogistic(len(a))
model.set_parameters(discrimination=a, difficulty=-d / a, guessing=g)
model._is_fitted = True

report(
    "Python mirt (21 nodes)",
    lambda: mirt.CATEngine(model, se_threshold=1e-6, max_items=30, seed=1).run_batch_simulation(theta),
    lambda results: np.array([result.theta for result in results]),
)
