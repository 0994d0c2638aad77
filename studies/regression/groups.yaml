name: groups
description: Are fits of several groups as accurate as they were when the baseline was saved?
replications: 40
conditions:
  N: 1200
  J: 12
  data:
    levels:
      2pl: {model: 2pl}
      grm: {model: grm, options: 3}
      three-traits: {model: 2pl, traits: 3, a: 1.6}
  groups:
    reference: {items: [1-11]}
    focal:
      share: 0.4
      theta: {dist: normal, mean: -0.5, sd: 1.2}
      items: [2-12]
      shift: {items: [7], b: 0.5}
fit:
  - {label: partial, differ: {d: [7]}}
  - {label: anchored, anchors: [2-5], where: {data: [2pl, grm]}}
  - {label: pooled, groups: ignore, where: {data: 2pl}}
metrics:
  - {metric: [bias, rmse, log_likelihood, convergence_rate, boundary_rate]}
