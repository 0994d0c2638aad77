"""Times the Python peers on one file. Prints their estimates in simstudy's order, as lines of JSON."""

import sys
from functools import partial

import mirt
import numpy as np
import theta
from report import report

responses, model = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1).astype(int), sys.argv[2]


def mirt_values(result):
    found = result.model.parameters
    if model == "nrm":
        return np.column_stack([found["slopes"], found["intercepts"]])
    a = found["discrimination"].reshape(-1, 1)
    b = found[{"grm": "thresholds", "gpcm": "steps"}.get(model, "difficulty")].reshape(len(a), -1)
    guessing = [found["guessing"]] if model == "3pl" else []
    return np.column_stack([a, -a * (b.cumsum(axis=1) if model == "gpcm" else b), *guessing])


def two_trait_values(result):
    found = result.model.parameters
    items = np.column_stack([found["slopes"].sum(axis=1), found["intercepts"]])
    return np.append(items, result.latent_covariance[0, 1])


def theta_values(result):
    return np.column_stack([result.a, -result.a * result.b, *([result.c] if model == "3pl" else [])])


if model in ("2pl", "3pl", "grm", "gpcm", "nrm"):
    for nodes in (21, 41, 61):
        fit = partial(mirt.fit_mirt, responses, model.upper(), n_quadpts=nodes, compute_standard_errors=False)
        report(f"Python mirt ({nodes} nodes)", fit, mirt_values)
if model == "2d2pl":
    half, count = responses.shape[1] // 2, responses.shape[1]
    spec = f"F1 = 1-{half}\nF2 = {half + 1}-{count}\nCOV = F1*F2"
    for nodes in (15, 21):
        fit = partial(mirt.fit_mirt, responses, spec=spec, n_quadpts=nodes, compute_standard_errors=False)
        report(f"Python mirt ({nodes} nodes)", fit, two_trait_values)
if model in ("2pl", "3pl"):
    report("theta-irt", partial(theta.fit, responses, model.upper()), theta_values)
