name: dif
description: How often do five tests find DIF in 4 of 20 items, and flag the others, when the focal group is less able?
replications: 100
conditions:
  model: 2pl
  N: [1000, 2000]
  J: 20
  dif: [0, 0.5]
  groups:
    reference: {}
    focal:
      theta: {dist: normal, mean: -0.5, sd: 1}
      shift: {items: [17-20], b: {by: dif}}
fit:
  - {label: all other items}
  - {label: 8 anchors, anchors: [1-8]}
metrics:
  - {metric: [false_positive_rate, power], test: [dif_lr, dif_wald, dif_mh, dif_logistic, dif_sibtest]}
tables:
  false-positives:
    caption: Share of the items without DIF that each test flags
    metric: false_positive_rate
    rows: [fit, dif, N]
    columns: detail
  power:
    caption: Share of the items with DIF that each test flags
    metric: power
    where: {dif: 0.5}
    rows: [fit, N]
    columns: detail
