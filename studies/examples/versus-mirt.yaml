# R's mirt and simstudy on the same data. It needs Rscript on the PATH, with mirt installed.
name: versus-mirt
replications: 10
conditions:
  model: 2pl
  N: 1000
  J: 20
fit:
  - {model: 2pl, label: simstudy}
  - {model: 2pl, function: versus_mirt.py:mirt, label: mirt}
metrics: [bias, rmse, rise, log_likelihood, time, convergence_rate]
