name: several-traits
description: Are the estimators for options, omissions and several traits as accurate as when their baseline was saved?
replications: 12
conditions:
  N: 1000
  J: 12
  data:
    levels:
      mrm: {model: mrm, item_type: cms}
      mrm-ld: {model: mrm-ld, item_type: {each: [mtf, cms, select-n]}, booklets: 3}
      nlm: {model: nlm}
      nlm-2d: {model: nlm-2d}
      nrm-2d: {model: nrm-2d}
      mcm: {model: mcm}
      mcmo: {model: mcmo, omission_rate: 0.15}
      b-mirt: {model: b-mirt}
      srm-mc: {model: srm-mc}
      srm-mc-2d: {model: srm-mc-2d}
      2pl-2: {model: 2pl, traits: 2}
      grm-3: {model: grm, traits: 3}
      mgppm: {model: mgppm, traits: 4}
      rank-2pl: {model: rank-2pl, traits: 4}
      tirt: {model: tirt, traits: 4}
fit:
  - {method: mml, label: mml, where: {data: [mrm, mrm-ld, nlm, nrm-2d, b-mirt, 2pl-2, grm-3, mgppm, rank-2pl]}}
  - {method: uls, label: uls, where: {data: tirt}}
  # Priors keep these flat likelihoods from having several peaks, among which rounding would decide.
  - label: mode
    where: {data: [mcm, mcmo]}
    priors: {a0: &slope {dist: normal, mean: -1.5}, a: *slope, c0: &level {dist: normal}, c: *level}
  - label: mode
    where: {data: [nlm-2d, srm-mc, srm-mc-2d]}
    priors: {a: {dist: lognormal, sdlog: 0.5}, d: {dist: normal, mean: 1}, lambda: *level, zeta: *level}
metrics:
  - {metric: [bias, rmse, log_likelihood, convergence_rate]}
  - {metric: correlation, parameter: theta}
