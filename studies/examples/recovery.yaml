# How well are the 2PL's items and persons recovered, and what does the 1PL lose?
name: recovery
seed: 1
replications: 100
conditions:
  model: 2pl
  N: [500, 1000]
  J: [20, 40]
  a: {dist: lognormal, meanlog: 0.2, sdlog: 0.3}
  d: {dist: normal, mean: 0, sd: 1}
fit: [2pl, 1pl]
