name: multiple-response-recovery
description: Study 2 of Zhou and Guo (2025). How well are items and persons recovered when options depend on each other?
replications: 30
boundary: keep    # The paper takes posterior means and leaves no estimate out.
conditions:
  model: mrm-ld
  item_type: [mtf, cms, select-n]
  options: [5, 7]
  J: [5, 10, 15]
  N: [250, 500, 1000]
  keyed: {by: options, 5: {each: [1, 2, 3, 3, 4]}, 7: {each: [2, 3, 4, 4, 5]}}
  a: {dist: lognormal, meanlog: 0, sdlog: 0.5}
  d: {dist: normal, mean: 0, sd: 1}
  local_dependence:
    mix: [0.25, 0.5, 1]
    counts: {by: J, 5: [1, 2, 2], 10: [3, 3, 4], 15: [5, 5, 5]}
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
  slopes:
    caption: Recovery of the slopes (the paper's Table S8)
    metric: [bias, rmse]
    parameter: a
    fit: [MRM-LD, MRM]
    rows: [item_type, options, J, N]
    columns: [fit, metric]
  intercepts:
    caption: Recovery of the intercepts (the paper's Table S9)
    metric: [bias, rmse]
    parameter: d
    fit: [MRM-LD, MRM]
    rows: [item_type, options, J, N]
    columns: [fit, metric]
  dependence:
    caption: Recovery of the local dependence (the paper's Table S10)
    metric: [bias, rmse]
    parameter: a_star
    rows: [options, J, N]
    columns: [item_type, metric]
  correlations:
    caption: Correlation of true and estimated traits (the paper's Tables S11 and S12)
    metric: correlation
    rows: [options, item_type, J, N]
    columns: fit
  loss:
    caption: Percent by which the trait's RMSE exceeds that of MRM-LD
    metric: rmse
    parameter: theta
    versus: MRM-LD
    contrast: percent
    rows: [item_type, options, J]
    columns: fit
    digits: 1
figures:
  mtf:
    caption: RMSE of the trait in multiple true-false tests (the paper's Figure 11)
    metric: rmse
    parameter: theta
    where: {item_type: mtf}
    x: N
    lines: fit
    facets: [options, J]
  cms:
    caption: RMSE of the trait in conventional multiple-select tests (the paper's Figure 12)
    metric: rmse
    parameter: theta
    where: {item_type: cms}
    x: N
    lines: fit
    facets: [options, J]
  select-n:
    caption: RMSE of the trait in select-N tests (the paper's Figure 13)
    metric: rmse
    parameter: theta
    where: {item_type: select-n}
    x: N
    lines: fit
    facets: [options, J]
  items: {metric: rmse, parameter: [a, d, a_star], fit: MRM-LD, x: N, lines: item_type}
anova: {metric: rmse, fit: MRM-LD}
