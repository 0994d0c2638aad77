# The design and the numbers are from Phil Chalmers's worked example of mirtCAT in SimDesign's documentation:
# https://github.com/philchalmers/SimDesign/blob/gh-pages/html/13-Parameter_recovery_simulation-mirtCAT.html
# It is not a refereed study, and each of its cells is one replication with one bank.
name: chalmers-adaptive
description: An example by Chalmers, from SimDesign's documentation. How do a bank's size and slope affect an adaptive test?
replications: 200
conditions:
  model: 3pl
  N: 1000
  J: [100, 300, 500]
  a: [0.5, 1.5]
  d: {dist: normal, mean: 0, sd: 1}
  g: 0.2
fit:
  - label: adaptive
    known: truth
    adaptive: {select: information, min_items: 10, max_items: 50, se: 0.25}
metrics: [{metric: [bias, rmse], parameter: theta}, test_length]
tables:
  recovery: {caption: Bias and RMSE of the EAP scores, metric: [bias, rmse], rows: [a, J], columns: metric}
  length: {caption: Mean length of the test, metric: test_length, rows: a, columns: J, digits: 1}
