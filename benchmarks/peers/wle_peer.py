import mirt
import numpy as np
from report import read_table, report

responses, (a, d) = read_table("data"), read_table("items", float).T
model = mirt.TwoParameterLogistic(len(a))
model.set_parameters(discrimination=a, difficulty=-d / a)
model._is_fitted = True

report("Python mirt", lambda: mirt.fscores(model, responses, method="WLE"), lambda result: np.ravel(result.theta))
