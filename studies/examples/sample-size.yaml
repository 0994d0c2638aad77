name: sample-size
description: How many persons does a 2PL need for its slopes to have an RMSE of 0.15?
conditions:
  model: 2pl
  J: [10, 20]
solve:
  for: N
  between: [100, 5000]
  target: {metric: rmse, parameter: a, at_most: 0.15}
