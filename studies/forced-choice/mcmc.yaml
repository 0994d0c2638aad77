name: forced-choice-mcmc
description: >-
  The study of Furr and Fu (2025), with stand-in trait correlations.
  How well do posterior means recover the MGPPM from triplets?
replications: 35
boundary: keep    # The paper takes posterior means, and leaves out only runs whose chains did not converge.
conditions:      # The triplets of recovery.yaml, and so the same data sets.
  model: mgppm
  N: 1000
  direction: [same, mixed]
  slope: [low, medium, high]
  design: {by: direction, same: {file: triplets-same.csv}, mixed: {file: triplets-mixed.csv}}
  a: {dist: lognormal, mean: {by: slope, low: 0.64, medium: 1.28, high: 2}, sd: 0.29}
  b: {dist: normal, mean: -0.05, sd: 0.54}
  correlation: {file: stand-in-correlations.csv}    # A mean of 0.35, in place of the paper's Table 3.
fit:
  model: mgppm
  method: bayes
  label: MGPPM-MCMC
  priors: {a: {dist: lognormal, meanlog: 0, sdlog: 2}, b: {dist: normal, mean: 0, sd: 3}, correlation: {dist: lkj, eta: 4}}
  rhat: 1.01
  ess: 400
metrics:
  - {metric: [bias, correlation], parameter: a, average: by-replication, direction: signed}    # As in the paper.
  - {metric: [bias, correlation], parameter: [b, correlation, theta], average: by-replication}
  - {metric: [mae, rmse], parameter: [a, b, correlation, theta], average: by-replication}
  - {metric: relative_bias, parameter: [a, b, correlation], average: by-replication}
  - convergence_rate
  - time
tables:
  triplets:
    caption: Recovery from triplets by MCMC (the paper's Table 5)
    metric: [bias, mae, rmse, relative_bias, correlation, convergence_rate]
    rows: [parameter, metric]
    columns: [direction, slope]
figures:
  errors: {metric: [bias, rmse], x: slope, lines: direction}
