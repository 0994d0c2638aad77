# The design and the numbers are from Zimmer, Draxler and Debelak, "Power analysis for the Wald, LR, score, and gradient
# tests in a marginal maximum likelihood framework". The rates were computed from the statistics that the authors stored
# in January 2021: https://github.com/flxzimmer/irtpwr/tree/6b68aa9199be9650317b0f50b66b3dd057f69d40/paper
# They are not the journal's tables, which may come from a later run.
name: zimmer-dif
description: A study by Zimmer, Draxler and Debelak. How often do the Wald, likelihood-ratio and score tests find DIF in one item?
replications: 500
conditions:
  model: 2pl
  J: [10, 50]
  effect: [none, small, large]
  N: [500, 1000, 3000]
  a:
    file: {by: J, 10: zimmer-items/dif-10.csv, 50: zimmer-items/dif-50.csv}
    column: {by: effect, none: a_none, small: a_small, large: a_large}
  d:    # The authors shuffled the intercepts anew in each cell.
    file: {by: J, 10: zimmer-items/dif-10.csv, 50: zimmer-items/dif-50.csv}
    column:
      by: effect
      none: {by: N, 500: d_none_500, 1000: d_none_1000, 3000: d_none_3000}
      small: {by: N, 500: d_small_500, 1000: d_small_1000, 3000: d_small_3000}
      large: {by: N, 500: d_large_500, 1000: d_large_1000, 3000: d_large_3000}
  groups:
    first: {}
    second:
      shift:
        items: [1]
        a: {by: effect, none: 0, small: -0.2, large: -0.4}
        d: {by: effect, none: 0, small: -0.2, large: -0.4}
fit:    # Both groups are standard normal in the fits too.
  - {label: equal, distributions: equal}
  - {label: item 1 free, distributions: equal, differ: {a: [1], d: [1]}}
metrics:
  - {metric: rejection_rate, test: [wald, lr, score], versus: equal}
  - {metric: lr_statistic, versus: equal}
  - convergence_rate
tables:
  rejections:
    caption: Share of data sets in which each test rejects at alpha 0.05
    metric: rejection_rate
    rows: [J, effect]
    columns: [N, detail]
