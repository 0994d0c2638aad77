# The design is example 5 of Schroeders and Gnambs (2025, doi:10.1177/25152459251314798), as given at
# https://ulrich-schroeders.github.io/IRT-sample-size/ They report figures only, so the numbers that are checked were
# measured from the figures' pixels, to about 0.002. They left out the fits that raised an error.
name: schroeders-gnambs-two-traits
description: An example by Schroeders and Gnambs. How many persons does it take to tell two traits that correlate -0.9 from one?
replications: 729
conditions:
  model: grm
  N: [300, 400, 500, 600, 700, 800, 900]
  J: 10
  options: 4
  items_per_person: 8
  design: {each: [[1], [2], [1], [1], [2], [2], [1], [2], [2], [1]]}
  correlation: -0.9
  a: {each: [1.72, 1.98, 1.47, 0.77, 1.21, 1.73, 1.54, 1.45, 1.20, 1.30]}
  b:
    each:
      - [-1.12, 0.04, 0.84]
      - [-0.89, -0.18, 0.83]
      - [-1.70, -0.45, 0.55]
      - [-2.26, -0.85, 1.00]
      - [-0.98, 0.14, 0.78]
      - [-0.64, -0.10, 0.75]
      - [-1.29, -0.44, 0.56]
      - [-1.33, 0.12, 1.23]
      - [-0.92, 0.30, 1.39]
      - [-0.72, -0.11, 1.13]
fit:
  - {model: grm, label: one trait, traits: 1}
  - {model: grm, label: two traits}
metrics:
  # One trait puts the correlation on its limit. The authors use the plain chi-square, which is conservative there.
  - {metric: rejection_rate, test: lr, versus: one trait, mixture: false}
  - convergence_rate
tables:
  power:
    caption: Share of data sets in which the likelihood-ratio test rejects one trait, at alpha 0.05
    metric: rejection_rate
    rows: N
