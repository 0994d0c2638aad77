name: multiple-response-misspecification
description: Study 4 of Zhou and Guo (2025). How much do MRM-LD and MRM lose when a model of partial scores is true?
replications: 30
boundary: keep    # The paper takes posterior means and leaves no estimate out.
conditions:
  generator:
    levels:
      GRM-PS: {model: grm, a: {dist: uniform, low: 0.5, high: 2}}
      NRM-PS: {model: nrm, a: {dist: normal, mean: 0, sd: 1, sort: increasing}}
  item_type: [mtf, cms, select-n]
  options: [5, 7]
  N: 500
  J: 10
  keyed: {by: options, 5: {each: [1, 2, 3, 3, 4]}, 7: {each: [2, 3, 4, 4, 5]}}    # Not stated; as in Study 2.
  d: {dist: normal, mean: 0, sd: 1}
  spread: even   # The paper shares a score among its response combinations "randomly", and says no more.
fit:             # The paper prints no priors for the GRM and NRM, so they get those of the MRM: N(0, SD 2).
  - {model: mrm-ld, method: bayes, rhat: 1.1, label: MRM-LD}
  - {model: mrm, method: bayes, rhat: 1.1, label: MRM}
  - {model: grm, scoring: partial, method: bayes, rhat: 1.1, label: GRM-PS}
  - {model: nrm, scoring: partial, method: bayes, rhat: 1.1, label: NRM-PS}
  - {model: grm, scoring: ripkey, method: bayes, rhat: 1.1, label: GRM-RS}
  - {model: nrm, scoring: ripkey, method: bayes, rhat: 1.1, label: NRM-RS}
  - {model: grm, scoring: dichotomous, method: bayes, rhat: 1.1, label: GRM-DS}
metrics:
  - {metric: [bias, rmse], parameter: theta}
  - {metric: correlation, parameter: theta, average: pooled}
  - convergence_rate
tables:
  persons:
    caption: Recovery of the trait
    metric: [rmse, correlation]
    rows: [metric, generator, item_type, options]
    columns: fit
  loss-to-grm:
    caption: Percent change from the fit of the GRM, where that is the true model
    metric: [rmse, correlation]
    where: {generator: GRM-PS}
    versus: GRM-PS
    contrast: percent
    rows: fit
    columns: metric
    digits: 1
  loss-to-nrm:
    caption: Percent change from the fit of the NRM, where that is the true model
    metric: [rmse, correlation]
    where: {generator: NRM-PS}
    versus: NRM-PS
    contrast: percent
    rows: fit
    columns: metric
    digits: 1
figures:
  persons:
    caption: Recovery of the trait (the paper's Figure 16)
    metric: [rmse, bias, correlation]
    x: item_type
    lines: fit
    facets: generator
