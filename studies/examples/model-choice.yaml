# How often do AIC and BIC tell the graded model from the partial credit model?
name: model-choice
replications: 200
conditions:
  model: [grm, gpcm]
  N: [250, 1000]
  J: 10
  options: {each: [3, 5]}
fit: [grm, gpcm, nrm]
metrics: [selected_aic, selected_bic, rise, {metric: rmse, parameter: theta}]
