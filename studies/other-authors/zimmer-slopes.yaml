# The design and the numbers are from Zimmer, Draxler and Debelak, "Power analysis for the Wald, LR, score, and gradient
# tests in a marginal maximum likelihood framework". The rates were computed from the statistics that the authors stored
# in January 2021: https://github.com/flxzimmer/irtpwr/tree/6b68aa9199be9650317b0f50b66b3dd057f69d40/paper
# They are not the journal's tables, which may come from a later run.
name: zimmer-slopes
description: A study by Zimmer, Draxler and Debelak. How often do the Wald, likelihood-ratio and score tests reject equal slopes?
replications: 500
conditions:
  model: 2pl
  shape:    # Each trait has mean 0 and SD 1, and is fitted as normal.
    levels:
      normal: {}
      uniform: {theta: {dist: uniform, low: -1.732051, high: 1.732051}}
      skewed: {theta: {dist: skew-normal, location: -1.222634, scale: 1.579504, shape: 4}}
  J: [10, 50]
  effect: [none, small, large]
  N: [500, 1000, 3000]
  a:
    file: {by: J, 10: zimmer-items/slopes-10.csv, 50: zimmer-items/slopes-50.csv}
    column: {by: effect, none: a_none, small: a_small, large: a_large}
  d:    # The authors shuffled the intercepts anew in each cell.
    file: {by: J, 10: zimmer-items/slopes-10.csv, 50: zimmer-items/slopes-50.csv}
    column:
      by: effect
      none: {by: N, 500: d_none_500, 1000: d_none_1000, 3000: d_none_3000}
      small: {by: N, 500: d_small_500, 1000: d_small_1000, 3000: d_small_3000}
      large: {by: N, 500: d_large_500, 1000: d_large_1000, 3000: d_large_3000}
exclude:
  - {J: 50, shape: [uniform, skewed]}
fit: [1pl, 2pl]
metrics:
  - {metric: rejection_rate, test: [wald, lr, score], versus: 1pl}
  - {metric: lr_statistic, versus: 1pl}
  - convergence_rate
tables:
  rejections:
    caption: Share of data sets in which each test rejects at alpha 0.05
    metric: rejection_rate
    rows: [shape, J, effect]
    columns: [N, detail]
