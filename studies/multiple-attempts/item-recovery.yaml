name: multiple-attempts-item-recovery
description: Study 2 of Lu, Fowler and Cheng (2025). How well are SIRT-MM's item parameters recovered?
replications: 100
linking: none    # The paper compares raw estimates.
boundary: fail   # The paper averages over converged runs, and its package calls no run converged whose estimates still move.
conditions:
  model: sirt-mm
  N: [250, 500, 1000, 2000, 4000, 8000, 16000]
  J: [15, 20, 25, 30]
  generator: {levels: {G0: {gammas: 0}, G1: {gammas: 1}, G2: {gammas: 2}}}
  options: 4
vary:
  theta:
    levels:
      normal: {dist: normal, mean: 0, sd: 1}
      uniform: {dist: uniform, low: -3, high: 3}
      skewed: {dist: skew-normal, location: -1.5, scale: 2, shape: 6}
  a:
    levels:
      low: {dist: uniform, low: 0.44, high: 0.75}
      medium: {dist: uniform, low: 0.58, high: 0.98}
      high: {dist: uniform, low: 0.75, high: 1.33}
      wide: {dist: uniform, low: 0.44, high: 1.33}
  b:
    levels:
      all: {dist: uniform, low: -2, high: 2}
      hard: {dist: uniform, low: 0, high: 2}
  attempts: [2, 4]
exclude:         # The variations start from G1 with 20 items alone.
  - {J: [15, 25, 30], theta: [uniform, skewed]}
  - {J: [15, 25, 30], a: [low, medium, wide]}
  - {J: [15, 25, 30], b: hard}
  - {J: [15, 25, 30], attempts: 2}
  - {generator: [G0, G2], theta: [uniform, skewed]}
  - {generator: [G0, G2], a: [low, medium, wide]}
  - {generator: [G0, G2], b: hard}
  - {generator: [G0, G2], attempts: 2}
metrics:
  - {metric: [bias, rmse, mean_se], parameter: [a, b, gamma2, gamma3], average: by-replication}
  - {metric: median_absolute_error, parameter: [a, b, gamma2, gamma3]}
  - convergence_rate
  - boundary_rate
tables:
  g0:
    caption: Item recovery without attempt effects (G0)
    where: {generator: G0}
    metric: [mean_se, bias, rmse]
    rows: [J, N]
    columns: [parameter, metric]
  g1:
    caption: Item recovery with one attempt effect (G1)
    where: {generator: G1, theta: normal, a: high, b: all, attempts: 4}
    metric: [mean_se, bias, rmse]
    rows: [J, N]
    columns: [parameter, metric]
  g2:
    caption: Item recovery with two attempt effects (G2)
    where: {generator: G2}
    metric: [mean_se, bias, rmse]
    rows: [J, N]
    columns: [parameter, metric]
  variations:
    caption: RMSE as one setting at a time departs from the baseline (G1, 20 items)
    where: {generator: G1, J: 20}
    metric: rmse
    rows: [theta, a, b, attempts, N]
    columns: parameter
  convergence:
    where: {theta: normal, a: high, b: all, attempts: 4}
    metric: [convergence_rate, boundary_rate]
    rows: [J, N]
    columns: [metric, generator]
    digits: 2
figures:
  rmse: {metric: rmse, where: {theta: normal, a: high, b: all, attempts: 4}, x: N, lines: generator}
  rmse-by-cell: {kind: nested-loop, metric: rmse, where: {theta: normal, a: high, b: all, attempts: 4}}
  estimates: {kind: recovery, where: {N: 1000, J: 20, generator: G1}}
anova: {metric: rmse, where: {theta: normal, a: high, b: all, attempts: 4}}
