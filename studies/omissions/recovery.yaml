name: omissions-recovery
description: The study of Kreitchmann, Abad and Ponsoda (2018). How well are the MCMO's items and traits recovered?
replications: 100
boundary: keep    # The paper's Equations 9 and 10 sum over every item of all 100 replications.
conditions:
  model: mcmo
  N: [500, 1000, 2000]
  J: [20, 40, 80]
  omitted: [5, 10, 15]    # Percent.
  options: 3
  a0: {dist: normal, mean: -2, sd: 1, shared: 0.65}
  a: {dist: normal, mean: -1, sd: 1, shared: 0.65}
  c0: {dist: normal, mean: {by: omitted, 5: -2.10, 10: -0.99, 15: -0.22}, sd: 1}    # As printed.
  c: {dist: normal, mean: -0.5, sd: 1}
  d_prime: {dist: normal, mean: 0, sd: 0.5}
fit: {model: mcmo, label: MCMO, priors: {d_prime: {dist: normal, mean: 0, sd: 0.5}}}
metrics:
  - {metric: [bias, rmse, correlation], parameter: [a0, c0, a, c, d_prime, theta, xi], average: by-replication}
  - {metric: [bias, rmse, correlation], parameter: [theta, xi], average: by-replication, by: theta, bands: 5}
  - {metric: rise, by: category, points: 11, reach: 3}
  - omission_rate
  - convergence_rate
  - boundary_rate
tables:
  by-sample-size:
    caption: Accuracy by sample size (the paper's Table 2)
    metric: &accuracy [bias, rmse, correlation, rise]
    rows: [metric, parameter]
    columns: N
  by-test-length:
    caption: Accuracy by test length (the paper's Table 2)
    metric: *accuracy
    rows: [metric, parameter]
    columns: J
  by-omissions:
    caption: Accuracy by percentage of omissions (the paper's Table 2)
    metric: *accuracy
    rows: [metric, parameter]
    columns: omitted
  xi-by-ability:
    caption: Recovery of the propensity to omit in the lowest and the highest fifth of ability (the paper's Table 2)
    metric: [bias, rmse, correlation]
    parameter: xi
    band: [theta group 1 of 5, theta group 5 of 5]
    rows: [J, omitted]
    columns: [metric, band]
  cells:
    caption: RMSE in each cell
    metric: rmse
    rows: [N, J, omitted]
    columns: parameter
  convergence:
    caption: Omissions obtained, fits that converged, and fits with an estimate at a bound
    metric: [omission_rate, convergence_rate, boundary_rate]
    rows: [N, J, omitted]
    columns: metric
figures:
  items: {metric: rmse, parameter: [a0, c0, a, c, d_prime], x: N, lines: omitted}
  persons: {metric: correlation, parameter: [theta, xi], x: J, lines: omitted}
  curves: {metric: rise, x: N, lines: omitted}
  xi-by-ability: {kind: by-theta, metric: rmse, parameter: xi, lines: omitted, facets: J}
anova: [bias, rmse, correlation, rise]    # The paper's Tables 1 and 3.
