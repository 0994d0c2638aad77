# Do priors help the 3PL, and do its intervals cover?
name: priors
replications: 100
conditions:
  model: 3pl
  N: [500, 2000]
  J: 20
  ability:
    levels:
      normal: {}
      skewed: {theta: {dist: skew-normal, location: -1.5, scale: 2, shape: 6}}
fit:
  - {model: 3pl, label: ML}
  - model: 3pl
    label: with priors
    priors:
      a: {dist: lognormal, meanlog: 0, sdlog: 0.5}
      g: {dist: beta, shape1: 5, shape2: 17}
metrics: [bias, rmse, coverage, rise, boundary_rate]
