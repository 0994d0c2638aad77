name: one-trait
description: Is each estimator of one trait as accurate as it was when its baseline was saved?
replications: 40
conditions:
  N: 1000
  J: 15
  data:
    levels:
      1pl: {model: 1pl}
      2pl: {model: 2pl}
      2pl-incomplete: {model: 2pl, omission_rate: 0.3}
      2.5pl: {model: 2.5pl}
      3pl: {model: 3pl}
      grm: {model: grm}
      gpcm: {model: gpcm}
      nrm: {model: nrm}
      sirt-mm: {model: sirt-mm, gammas: 1}
fit:
  - {model: generating, where: {data: [1pl, 2pl, 2pl-incomplete, 2.5pl, grm, gpcm, nrm, sirt-mm]}}
  - {model: 2pl, scores: map, label: map-scores, where: {data: 2pl}}
  - {model: 2pl, scores: ml, label: ml-scores, where: {data: 2pl}}
  - {model: 3pl, priors: {logit_g: {dist: normal, mean: -1.3, sd: 0.5}}, label: prior, where: {data: 3pl}}
  - {model: 2.5pl, scoring: first-attempt, label: first-attempt, where: {data: sirt-mm}}
  - {model: sum-score, where: {data: sirt-mm}}
metrics:
  - {metric: [bias, rmse, coverage, rise, log_likelihood, convergence_rate, boundary_rate]}
  - {metric: correlation, parameter: theta}
