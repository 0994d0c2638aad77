# Every kind of value that format 1 stored under a name. The folder results is never written again.
name: statistics
replications: 2
conditions: {model: 3pl, N: 150, J: 5, g: {each: [0, 0.3], counts: [4, 1]}, theta: {dist: normal, mean: 0.5, sd: 1.2}}
fit:
  - {model: 2pl, scores: ml, label: ML}
  - {model: 3pl, label: 3PL}
  - {model: 3pl, method: bayes, label: Bayes}
  - {model: 2pl, function: mine.py:shares, label: mine}
precision: {mcse: {coverage: 0.0001}, max_replications: 3}
metrics:
  - {metric: [coverage, false_positive_rate], parameter: g}
  - {metric: rmse, by: theta, bands: [-1, 1]}
  - {metric: [false_positive_rate, power], test: s_x2, alpha: 0.3}
  - {metric: rejection_rate, test: p, alpha: 0.5}
  - {metric: [true_reliability, ld_x2, rhat, mean]}
  - {metric: waic, scoring: dichotomous}
  - {metric: rise, points: 21, reach: 3, by: category}
  - {metric: mine.py:errors, power: 2}
