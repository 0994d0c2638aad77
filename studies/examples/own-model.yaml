# A model that simstudy does not ship, and what the graded model makes of its data.
name: own-model
replications: 50
conditions:
  model: ggum.py
  N: [500, 1000]
  J: 20
fit: [generating, grm]
metrics: [bias, rmse, correlation, rise, selected_bic, convergence_rate]
