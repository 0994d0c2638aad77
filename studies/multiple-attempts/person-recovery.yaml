name: multiple-attempts-person-recovery
description: Study 3 of Lu, Fowler and Cheng (2025). Do later attempts improve trait scores?
replications: 100
linking: none    # The paper compares raw estimates.
boundary: keep   # The paper averages the scores' errors over all 100 replications.
conditions:
  model: sirt-mm
  gammas: 1
  N: [250, 500, 1000, 2000, 4000, 8000, 16000]
  J: 20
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
  J: [15, 20, 25, 30]
fit:
  - {model: generating, label: SIRT-MM}
  - {model: 2.5pl, scoring: first-attempt, label: 2.5PL}
  - {model: sum-score, weights: [1, 0.5, 0.1, 0], label: SS}
metrics:
  - {metric: [bias, rmse, correlation], parameter: theta, average: by-replication}
  - {metric: rmse, parameter: theta, by: theta, bands: [-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2]}
  - convergence_rate
tables:
  scores:
    caption: Recovery of the trait by sample size and test length
    where: {theta: normal, a: high, b: all, attempts: 4}
    metric: [bias, rmse, correlation]
    rows: [J, N]
    columns: [metric, fit]
  variations:
    caption: Recovery of the trait as one setting at a time departs from the baseline
    where: {J: 20, N: 1000}
    metric: [rmse, correlation]
    rows: [theta, a, b, attempts]
    columns: [metric, fit]
  gain:
    caption: Percent change in RMSE from using every attempt rather than the first
    where: {theta: normal, a: high, b: all, attempts: 4}
    metric: rmse
    fit: SIRT-MM
    versus: 2.5PL
    contrast: percent
    rows: N
    columns: J
    digits: 1
figures:
  scores:
    metric: [bias, rmse, correlation]
    where: {theta: normal, a: high, b: all, attempts: 4}
    x: N
    facets: J
  rmse-by-theta: {kind: by-theta, metric: rmse, where: {N: 1000, J: 25}}
anova: {metric: [rmse, correlation], where: {theta: normal, a: high, b: all, attempts: 4}}
