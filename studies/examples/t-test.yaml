# A study with no item model: how often do t tests reject a true null hypothesis?
name: t-test
replications: 2000
conditions:
  generate: t_test.py:generate
  n: [10, 30]
  sd_ratio: [1, 3]
fit:
  - {function: t_test.py:analyse, equal_variances: true, label: Student}
  - {function: t_test.py:analyse, equal_variances: false, label: Welch}
metrics: [false_positive_rate]
