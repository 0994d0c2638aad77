name: bayes
description: Are posterior means as accurate as they were when their baseline was saved?
replications: 8
conditions:
  N: 500
  J: 10
  data:
    levels:
      mrm: {model: mrm}
      mrm-ld: {model: mrm-ld}
      3pl: {model: 3pl}
      grm: {model: grm}
      b-mirt: {model: b-mirt}
      mgppm: {model: mgppm, traits: 3}
fit: {method: bayes, label: bayes}
metrics:
  - {metric: [bias, rmse, coverage, convergence_rate]}
  - {metric: correlation, parameter: theta}
