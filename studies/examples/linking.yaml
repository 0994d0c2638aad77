# Two forms have ten items in common. Which way of linking them recovers the new group's scale best?
name: linking
replications: 100
conditions:
  model: 2pl
  N: [1000, 4000]
  J: 50
  drift: [0, 0.5]    # Two of the common items may have become harder.
  groups:
    old: {items: [1-30]}
    new:
      items: [21-50]
      theta: {dist: normal, mean: 0.5, sd: 1.2}
      shift: {items: [21, 22], b: {by: drift}}
fit:
  - {label: Stocking-Lord, groups: separate}
  - {label: Haebara, groups: separate, link: haebara}
  - {label: mean-mean, groups: separate, link: mean-mean}
  - {label: mean-sigma, groups: separate, link: mean-sigma}
  - {label: fixed-parameter, groups: separate, link: fixed-parameter}
  - {label: concurrent, groups: equal}
metrics:
  - {metric: [bias, rmse], parameter: [link_slope, link_intercept, equated_true_score, equated_observed_score]}
  - convergence_rate
tables:
  constants:
    caption: RMSE of the linking constants and of the equated scores
    metric: rmse
    rows: [N, drift, fit]
    columns: parameter
