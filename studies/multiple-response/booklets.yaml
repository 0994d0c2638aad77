name: multiple-response-booklets
description: >-
  Study 1 of Zhou and Guo (2025), with stand-in items, since the paper's own are not available.
  Does the design of the real test recover items and persons?
replications: 30
boundary: keep    # The paper takes posterior means and leaves no estimate out.
conditions:
  model: mrm-ld
  N: 876
  J: 48          # Sixteen items, each in three formats.
  options: 5
  item_type:
    each: [mtf, mtf, mtf, mtf, mtf, mtf, mtf, mtf, mtf, mtf, mtf, mtf, mtf, mtf, mtf, mtf,
           cms, cms, cms, cms, cms, cms, cms, cms, cms, cms, cms, cms, cms, cms, cms, cms,
           select-n, select-n, select-n, select-n, select-n, select-n, select-n, select-n,
           select-n, select-n, select-n, select-n, select-n, select-n, select-n, select-n]
  keyed: {each: [2, 1, 2, 3, 3, 2, 3, 4, 2, 4, 3, 2, 2, 3, 2, 3]}    # The real counts, in an order that the text allows.
  booklets:
    items:
      - [1-8, 9-16]
      - [1-8, 25-32]
      - [1-8, 41-48]
      - [17-24, 9-16]
      - [17-24, 25-32]
      - [17-24, 41-48]
      - [33-40, 9-16]
      - [33-40, 25-32]
      - [33-40, 41-48]
    sizes: [102, 98, 108, 85, 95, 83, 101, 102, 102]
  # Stand-ins for the paper's Table S1. With that table, write {file: items.csv} for these three, and key for keyed.
  a: {dist: lognormal, meanlog: -0.598, sdlog: 0.5}    # A median of 0.55.
  d: {dist: normal, mean: 0, sd: 1}
  a_star: {dist: uniform, low: 0.2, high: 0.7}
fit:             # The paper prints no priors for the GRM and NRM, so they get those of the MRM: N(0, SD 2).
  - {model: mrm-ld, method: bayes, rhat: 1.1, label: MRM-LD}
  - {model: mrm, method: bayes, rhat: 1.1, label: MRM}
  - {model: grm, scoring: partial, method: bayes, rhat: 1.1, label: GRM-PS}
  - {model: nrm, scoring: partial, method: bayes, rhat: 1.1, label: NRM-PS}
  - {model: grm, scoring: ripkey, method: bayes, rhat: 1.1, label: GRM-RS}
  - {model: nrm, scoring: ripkey, method: bayes, rhat: 1.1, label: NRM-RS}
  - {model: grm, scoring: dichotomous, method: bayes, rhat: 1.1, label: GRM-DS}
metrics:
  - {metric: bias, parameter: a, direction: signed}    # As in the paper, where errors of opposite slopes cancel.
  - {metric: bias, parameter: [d, a_star, theta]}
  - {metric: rmse, parameter: [a, d, a_star, theta]}
  - {metric: correlation, parameter: theta, average: pooled}
  - convergence_rate
tables:
  items:
    caption: Recovery of the stand-in items (the paper's Table 7)
    metric: [bias, rmse]
    parameter: [a, d, a_star]
    fit: [MRM-LD, MRM]
    rows: [parameter, metric]
    columns: fit
  persons:
    caption: Recovery of the trait with stand-in items (the paper's Table 7)
    metric: [bias, rmse, correlation]
    parameter: theta
    rows: fit
    columns: metric
figures:
  persons: {metric: [rmse, correlation], parameter: theta, x: fit}
