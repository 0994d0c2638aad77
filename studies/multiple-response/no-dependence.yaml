name: multiple-response-no-dependence
description: Study 3 of Zhou and Guo (2025). Does MRM-LD find dependence where there is none?
replications: 30
boundary: keep    # The paper takes posterior means and leaves no estimate out.
conditions:
  model: mrm
  item_type: [mtf, cms, select-n]
  N: [250, 500, 1000]
  J: 10
  options: 5
  keyed: {each: [1, 2, 3, 3, 4]}
  a: {dist: lognormal, meanlog: 0, sdlog: 0.5}
  d: {dist: normal, mean: 0, sd: 1}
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
  - {metric: false_positive_rate, parameter: a_star, above: 0.25}
  - {metric: false_positive_rate, parameter: a_star, above: 0.5}
  # The paper's Table 8 counts the four select-N items whose a_star is fixed at 0 as free of error.
  - {metric: [bias, rmse], parameter: a_star, include_fixed: true}
  - {metric: false_positive_rate, parameter: a_star, above: 0.25, include_fixed: true}
  - {metric: false_positive_rate, parameter: a_star, above: 0.5, include_fixed: true}
  - {metric: correlation, parameter: theta, average: pooled}
  - convergence_rate
tables:
  dependence:
    caption: Estimates of a_star when it is 0, with the fixed ones counted (the paper's Table 8)
    parameter: a_star
    detail: [include_fixed=true, include_fixed=true above=0.25, include_fixed=true above=0.5]
    rows: [item_type, N]
    columns: [metric, detail]
  dependence-free:
    caption: Bias and RMSE of a_star when it is 0, with and without the fixed ones
    parameter: a_star
    metric: [bias, rmse]
    rows: [item_type, N]
    columns: [metric, detail]
  items:
    caption: Recovery of slopes and intercepts (the paper's Tables S13 and S14)
    metric: [bias, rmse]
    parameter: [a, d]
    fit: [MRM-LD, MRM]
    rows: [parameter, item_type, N]
    columns: [fit, metric]
  persons:
    caption: Recovery of the trait
    metric: [rmse, correlation]
    parameter: theta
    rows: [metric, item_type, N]
    columns: fit
figures:
  persons:
    caption: Recovery of the trait (the paper's Figure 15)
    metric: [rmse, bias, correlation]
    parameter: theta
    x: N
    lines: fit
    facets: item_type
  false-positives: {metric: false_positive_rate, detail: [above=0.25, above=0.5], x: N, lines: item_type}
