import numpy as np


def errors(estimates, truth, power=1):
    return {"a": np.abs(estimates["a"] - truth["a"]) ** power}


def shares(responses):
    right = np.nanmean(responses, axis=0)
    return {"a": np.ones(len(right)), "d": np.log(right / (1 - right)), "easy_p": right, "first": right[0]}
