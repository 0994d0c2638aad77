name: scores
description: Which scores recover the trait best, and what does it cost to calibrate the items on a small sample?
replications: 100
conditions:
  model: 2pl
  N: 1000
  J: [10, 40]
fit:
  - {known: truth, scores: eap, label: EAP}
  - {known: truth, scores: sum-eap, label: sum-score EAP}
  - {known: truth, scores: wle, label: WLE}
  - {known: truth, scores: ml, label: ML}
  - {known: {from: calibration, N: 200}, label: EAP after calibration}
metrics:
  - {metric: [rmse, coverage], parameter: theta}
  - {metric: bias, by: theta, bands: [-1.5, 1.5]}
  - {metric: classification_accuracy, cut: 1}
