# From the vignette of irtpwr (Zimmer, Draxler and Debelak), whose analytical answer is N = 794.
name: zimmer-dif-solve
description: How many persons, in two equal groups, does the likelihood-ratio test need to find the DIF of item 1?
conditions:
  model: 2pl
  J: 5
  a: {each: [0.9319, 1.0474, 0.8547, 1.0245, 0.9188]}
  d: {each: [0.1295, 0.2016, 0.3856, 0.5981, -1.1103]}
  groups:
    first: {}
    second:
      multiply: {items: [1], a: 0.9319}  # The slope is squared.
      shift: {items: [1], d: -0.5}
# As in their analysis, both groups are known to be standard normal, and the other items to be equal.
fit: {model: 2pl, anchors: [2-5], distributions: equal, label: 2pl}
solve:
  for: N
  between: [100, 5000]
  target: {metric: power, test: dif_lr, at_least: 0.8}
