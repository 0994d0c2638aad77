name: adaptive
description: What does control of the items' exposure cost an adaptive test?
replications: 20
conditions:
  model: 3pl
  N: 2000
  J: 300
  b: {dist: normal, mean: 0, sd: 1.2}
fit:
  - label: information
    known: truth
    adaptive: {max_items: 20}
  - label: randomesque
    known: truth
    adaptive: {max_items: 20, randomesque: 5}
  - label: Sympson-Hetter
    known: truth
    adaptive: {max_items: 20, max_exposure: 0.25}
  - label: a-stratified
    known: truth
    adaptive: {max_items: 20, select: a-stratified}
  - label: fixed
    known: truth
    adaptive: {max_items: 20, select: in-order}
metrics:
  - {metric: rmse, parameter: theta}
  - {metric: classification_accuracy, cut: 1}
  - max_exposure
  - overlap
  - unused_items
