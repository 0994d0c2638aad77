name: wide
description: 54 cells and seven fits, which make 378 conditions.
replications: 30
conditions:
  model: [grm, gpcm, nrm]
  J: [5, 10, 15]
  options: [4, 5]
  N: [200, 400, 800]
fit:
  - grm
  - gpcm
  - nrm
  - {model: grm, scores: map, label: grm-map}
  - {model: gpcm, scores: map, label: gpcm-map}
  - {model: nrm, scores: map, label: nrm-map}
  - sum-score
metrics: [bias, rmse, mae, correlation, rise, selected_aic, convergence_rate]
