name: sequential-choice-dic
description: >-
  Our addition: Deng and Bolt (2016) have no simulation. With stand-in items calibrated to their test,
  does their analysis by DIC find the two-trait SRM-MC where it is true?
replications: 10
boundary: keep    # The paper takes posterior means and leaves no estimate out.
conditions:      # calibrate.py writes the items.
  model: srm-mc-2d
  N: 5848
  options: 5
  key: {file: items/table-8.csv}
  correlation: 0.233
  a: &items {file: items/srm-mc-2d.csv}
  d: *items
  lambda: *items
  zeta: *items
fit:             # The paper's priors are these models' defaults, except for the one-trait NRM.
  - {model: srm-mc, method: bayes, rhat: 1.1, label: 1D-SRM-MC}
  - {model: nrm, constraint: sum-zero, method: bayes, rhat: 1.1, priors: {a: {dist: normal}, d: {dist: normal}}, label: 1D-NRM}
  - {model: nlm, method: bayes, rhat: 1.1, label: 1D-NLM}
  - {model: srm-mc-2d, method: bayes, rhat: 1.1, label: 2D-SRM-MC}
  - {model: nrm-2d, method: bayes, rhat: 1.1, label: 2D-NRM}
  - {model: nlm-2d, method: bayes, rhat: 1.1, label: 2D-NLM}
metrics:
  - {metric: [selected_dic, dic, p_dic, reliability, convergence_rate]}
  - {metric: [bias, rmse, correlation, coverage, mean_se]}
keep_scores: true
agreement: [2D-SRM-MC, 2D-NRM]
tables:
  dic:
    caption: DIC given the persons' traits, and how often it is lowest (compare the paper's Table 2)
    metric: [dic, p_dic, selected_dic]
    rows: fit
    columns: metric
    digits: 1
  margins:
    caption: DIC less that of the two-trait SRM-MC
    metric: dic
    versus: 2D-SRM-MC
    rows: fit
    digits: 0
  agreement:
    caption: Correlation of the models' trait estimates (compare the paper's Tables 3 and 4)
    metric: agreement
    rows: [parameter, fit]
    columns: detail
  recovery:
    caption: Recovery of the two-trait SRM-MC by posterior means
    metric: [bias, rmse, correlation, coverage, mean_se]
    fit: 2D-SRM-MC
    rows: parameter
    columns: metric
figures:
  estimates: {kind: recovery, fit: 2D-SRM-MC}
