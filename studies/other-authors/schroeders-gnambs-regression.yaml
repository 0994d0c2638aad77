# The design is example 2 of Schroeders and Gnambs (2025, doi:10.1177/25152459251314798), as given at
# https://ulrich-schroeders.github.io/IRT-sample-size/ The items were drawn again in R from the authors' seed.
# They report figures only, so the numbers that are checked were measured from the figures' pixels, to about 0.001.
name: schroeders-gnambs-regression
description: An example by Schroeders and Gnambs. How many persons does the regression of a trait on a criterion need?
replications: 104
conditions:
  model: 2pl
  items_per_person: [30, 21, 10]    # The shares 0, 0.33 and 0.67 are missing, rounded down.
  N: [200, 250, 300, 350, 400, 450, 500, 550, 600, 650, 700]
  a: {file: schroeders-gnambs-regression-items.csv}
  b: {file: schroeders-gnambs-regression-items.csv}
  # The trait and the criterion are standard normal and correlate 0.5. With a residual variance of 1, beta is 0.577.
  covariates: {criterion: {dist: normal, effect: 0.5}}
  theta: {dist: normal, mean: 0, sd: 0.8660254}
fit:
  - {model: 2pl, label: regression, covariates: [criterion]}
metrics: [{metric: [model_se, empirical_se, bias, coverage], parameter: beta}, convergence_rate]
tables:
  precision:
    caption: The root mean square of the coefficient's standard error, and the SD of its estimates
    metric: [model_se, empirical_se]
    rows: N
    columns: [items_per_person, metric]
