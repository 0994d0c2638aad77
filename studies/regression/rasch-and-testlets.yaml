name: rasch-and-testlets
description: Are the Rasch family and the 4PL as accurate as they were when the baseline was saved?
replications: 40
conditions:
  N: 1000
  J: 15
  data:
    levels:
      rasch: {model: rasch}
      pcm: {model: pcm}
      rsm: {model: rsm}
      4pl: {model: 4pl}
metrics:
  - {metric: [bias, rmse, log_likelihood, convergence_rate, boundary_rate]}
