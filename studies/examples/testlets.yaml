name: testlets
description: What does it cost to ignore testlets, and which statistics of fit reveal them?
replications: 100
conditions:
  model: 2pl
  N: 1000
  J: 20
  structure: testlet
  testlets: 5                 # four testlets of five items each
  testlet_sd: [0, 0.5, 1]
fit:
  - {model: 2pl, label: ignored}
  - {model: 2pl, structure: testlet, label: modelled}
metrics:
  - {metric: [bias, rmse], parameter: [a, testlet_sd]}
  - {metric: coverage, parameter: theta}
  - reliability
  - true_reliability
  - q3_star
  - cfi
  - selected_bic
tables:
  precision:
    caption: The reliability that a fit claims for theta, its true reliability, and the coverage of 95% intervals
    metric: [reliability, true_reliability, coverage]
    parameter: theta
    rows: [testlet_sd, fit]
    columns: metric
  detection:
    caption: Statistics of fit, and the share of data sets in which each fit has the lowest BIC
    metric: [q3_star, cfi, selected_bic]
    rows: [testlet_sd, fit]
    columns: metric
