name: sequential-choice-selection
description: >-
  Our addition: Deng and Bolt (2016) have no simulation. With stand-in items calibrated to their test,
  how often do AIC and BIC find the generating model among their six?
replications: 50
boundary: keep    # The paper has no simulation to match, and every data set should count.
conditions:      # calibrate.py writes the items.
  N: 5848
  J: 23
  options: 5
  key: {file: items/table-8.csv}
  generator:
    levels:
      1D-SRM-MC: {model: srm-mc, a: &srm {file: items/srm-mc.csv}, d: *srm, lambda: *srm, zeta: *srm}
      1D-NRM: {model: nrm, constraint: sum-zero, a: &nrm {file: items/nrm.csv}, d: *nrm}
      1D-NLM: {model: nlm, a: &nlm {file: items/nlm.csv}, d: *nlm, lambda: *nlm, zeta: *nlm}
      2D-SRM-MC:
        {model: srm-mc-2d, correlation: 0.233, a: &srm2 {file: items/srm-mc-2d.csv}, d: *srm2, lambda: *srm2, zeta: *srm2}
      2D-NRM:
        {model: nrm-2d, lambda: &nrm2 {file: items/nrm-2d.csv}, zeta: *nrm2, lambda2: {file: items/nrm-2d.csv, column: pull}}
      2D-NLM:
        {model: nlm-2d, correlation: 0.124, a: &nlm2 {file: items/nlm-2d.csv}, d: *nlm2, lambda: *nlm2, zeta: *nlm2}
fit:
  - {model: srm-mc, label: 1D-SRM-MC}
  - {model: nrm, constraint: sum-zero, label: 1D-NRM}
  - {model: nlm, label: 1D-NLM}
  - {model: srm-mc-2d, label: 2D-SRM-MC}
  - {model: nrm-2d, label: 2D-NRM}
  - {model: nlm-2d, label: 2D-NLM}
metrics:
  - {metric: [selected_aic, selected_bic, aic, bic, convergence_rate, boundary_rate]}
  - {metric: [bias, rmse, correlation]}
tables:
  aic:
    caption: Share of data sets in which each model has the lowest AIC
    metric: selected_aic
    rows: generator
    columns: fit
    digits: 2
  bic:
    caption: Share of data sets in which each model has the lowest BIC
    metric: selected_bic
    rows: generator
    columns: fit
    digits: 2
  margins:
    caption: AIC and BIC less those of the two-trait SRM-MC, where that is the generating model
    metric: [aic, bic]
    where: {generator: 2D-SRM-MC}
    versus: 2D-SRM-MC
    rows: fit
    columns: metric
    digits: 0
  recovery:
    caption: Recovery of the two-trait SRM-MC by marginal likelihood
    metric: [bias, rmse, correlation]
    where: {generator: 2D-SRM-MC}
    fit: 2D-SRM-MC
    rows: parameter
    columns: metric
  convergence:
    metric: [convergence_rate, boundary_rate]
    rows: [metric, generator]
    columns: fit
    digits: 2
figures:
  selection: {kind: selection}
  estimates: {kind: recovery, where: {generator: 2D-SRM-MC}, fit: 2D-SRM-MC}
