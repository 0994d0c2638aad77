name: forced-choice-recovery
description: >-
  The study of Furr and Fu (2025), with stand-in trait correlations.
  How well does marginal likelihood recover the MGPPM from triplets and tetrads?
replications: 35
boundary: fail    # The paper leaves out whole runs whose estimates broke down, and counts them as not converged.
conditions:
  model: mgppm
  N: 1000
  format: [triplet, tetrad]
  direction: [same, mixed]
  slope: [low, medium, high]
  design:
    by: format
    triplet: {by: direction, same: {file: triplets-same.csv}, mixed: {file: triplets-mixed.csv}}
    tetrad: {by: direction, same: {file: tetrads-same.csv}, mixed: {file: tetrads-mixed.csv}}
  a: {dist: lognormal, mean: {by: slope, low: 0.64, medium: 1.28, high: 2}, sd: 0.29}
  b: {dist: normal, mean: -0.05, sd: 0.54}
  correlation: {file: stand-in-correlations.csv}    # A mean of 0.35, in place of the paper's Table 3.
fit: {model: mgppm, scores: map, label: MGPPM}
metrics:
  - {metric: [bias, correlation], parameter: a, average: by-replication, direction: signed}    # As in the paper.
  - {metric: [bias, correlation], parameter: [b, correlation, theta], average: by-replication}
  - {metric: [mae, rmse], parameter: [a, b, correlation, theta], average: by-replication}
  - {metric: relative_bias, parameter: [a, b, correlation], average: by-replication}
  - convergence_rate
  - time
tables:
  triplets:
    caption: Recovery from triplets by marginal likelihood (the paper's Table 4)
    metric: [bias, mae, rmse, relative_bias, correlation, convergence_rate]
    where: {format: triplet}
    rows: [parameter, metric]
    columns: [direction, slope]
  tetrads:
    caption: Recovery from tetrads by marginal likelihood (the paper's Table 6)
    metric: [bias, mae, rmse, relative_bias, correlation, convergence_rate]
    where: {format: tetrad}
    rows: [parameter, metric]
    columns: [direction, slope]
  mixing:
    caption: Percent gain from mixed keying in the correlation of true and estimated traits
    metric: correlation
    parameter: theta
    versus: {direction: same}
    contrast: percent
    rows: format
    columns: slope
    digits: 1
figures:
  traits: {metric: correlation, parameter: theta, x: slope, lines: direction, facets: format}
  errors: {metric: rmse, x: slope, lines: [format, direction]}
anova: rmse
