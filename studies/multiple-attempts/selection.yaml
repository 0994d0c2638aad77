name: multiple-attempts-selection
description: Study 1 of Lu, Fowler and Cheng (2025). How often do AIC and BIC find the generating model?
replications: 100
boundary: keep    # The paper counts a choice in each of its 100 data sets.
conditions:
  model: sirt-mm
  N: [500, 4000]
  generator: {levels: {G0: {gammas: 0}, G1: {gammas: 1}, G2: {gammas: 2}}}
  J: 30
  options: 4
fit:
  - {model: sirt-mm, gammas: 0, label: G0}
  - {model: sirt-mm, gammas: 1, label: G1}
  - {model: sirt-mm, gammas: 2, label: G2}
  - {model: grm, label: GRM}
  - {model: nrm, label: NRM}
metrics: [selected_aic, selected_bic, convergence_rate]
tables:
  aic:
    caption: Share of data sets in which each model has the lowest AIC
    metric: selected_aic
    rows: [N, generator]
    columns: fit
    digits: 2
  bic:
    caption: Share of data sets in which each model has the lowest BIC
    metric: selected_bic
    rows: [N, generator]
    columns: fit
    digits: 2
figures:
  selection: {kind: selection}
