name: forced-choice-comparison
description: >-
  The study of Furr and Fu (2025), with stand-in trait correlations.
  How do the MGPPM, the Triplet-2PLM and Thurstonian IRT compare on triplets from the MGPPM?
replications: 35
boundary: fail    # The paper leaves out whole runs whose estimates broke down, and counts them as not converged.
conditions:      # The triplets of recovery.yaml, and so the same data sets.
  model: mgppm
  N: 1000
  direction: [same, mixed]
  slope: [low, medium, high]
  design: {by: direction, same: {file: triplets-same.csv}, mixed: {file: triplets-mixed.csv}}
  a: {dist: lognormal, mean: {by: slope, low: 0.64, medium: 1.28, high: 2}, sd: 0.29}
  b: {dist: normal, mean: -0.05, sd: 0.54}
  correlation: {file: stand-in-correlations.csv}    # A mean of 0.35, in place of the paper's Table 3.
fit:
  - {model: mgppm, scores: map, label: MGPPM}
  - {model: rank-2pl, scores: map, label: Triplet-2PLM}
  - {model: tirt, pairs: independent, scores: map, label: TIRT}    # The paper's procedure, whose M2* is not valid.
metrics:
  - {metric: [bias, mae, rmse, correlation], parameter: theta, average: by-replication}
  - {metric: [aic, selected_aic, m2star, m2star_df, m2star_p, rmsea, srmsr, true_reliability, reliability]}
  - convergence_rate
  - time
keep_scores: true
agreement: MGPPM
tables:
  aic:
    caption: AIC of the Triplet-2PLM less that of the MGPPM (the paper's Table 7)
    metric: aic
    fit: Triplet-2PLM
    versus: MGPPM
    rows: slope
    columns: direction
    digits: 1
  fit:
    caption: Means of M2*, its p-value, RMSEA and SRMSR (the paper's Table 8)
    metric: [m2star, m2star_df, m2star_p, rmsea, srmsr]
    rows: [direction, slope, fit]
    columns: metric
  reliability:
    caption: True and estimated reliability, and the correlation with the MGPPM's scores (the paper's Table 9)
    metric: [true_reliability, reliability, agreement]
    rows: [direction, slope, fit]
    columns: metric
  traits:
    caption: Recovery of the traits (the paper's Table A1)
    metric: [bias, mae, rmse, correlation]
    rows: [direction, slope, fit]
    columns: metric
figures:
  reliability: {metric: [true_reliability, reliability], x: slope, lines: fit, facets: direction}
