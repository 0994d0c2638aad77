name: wide
description: 54 cells and up to seven fits.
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
  - {model: sum-score, where: {model: [grm, gpcm]}}
metrics: [bias, rmse, mae, correlation, rise, selected_aic, convergence_rate]
