# The design of peers/simdesign_study.R.
name: simdesign-study
replications: 500
conditions:
  model: [2pl, grm]
  N: [250, 1000]
  J: [10, 20]
  options: 5
  a: {dist: lognormal, meanlog: 0.2, sdlog: 0.3}
  b: {dist: normal, mean: 0, sd: 1, spacing: 0.8}
