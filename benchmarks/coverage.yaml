# With the truth drawn from the fit's own priors, posterior intervals must have their nominal coverage.
name: coverage
seed: 1
replications: 500
linking: none
conditions:
  model: mrm-ld
  N: 250
  J: 10
  options: 5
  a: {dist: normal, mean: 0, sd: 2}
  d: {dist: normal, mean: 0, sd: 2}
  a_star: {dist: lognormal, meanlog: -1, sdlog: 0.5}
fit:
  - {model: mrm-ld, priors: {a_star: {dist: lognormal, meanlog: -1, sdlog: 0.5}}}
metrics: [coverage, convergence_rate]
