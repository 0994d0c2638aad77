# What does a skewed trait cost a fit that assumes a normal one, and does an estimated density help?
name: skewed-trait
replications: 100
conditions:
  model: 2pl
  N: [500, 2000]
  J: 25
  ability:
    levels:
      normal: {}
      skewed: {theta: {dist: chi-square, df: 4, standardised: true}}
fit:
  - {label: normal}
  - {label: Davidian 2, density: davidian, degree: 2}
  - {label: Davidian 4, density: davidian, degree: 4}
  - {label: histogram, density: histogram}
metrics: [{metric: [bias, rmse], parameter: [a, d, theta]}, rise, density_rise, selected_bic, convergence_rate]
