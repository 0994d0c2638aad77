name: rasch-and-testlets
description: Are the Rasch family, the 4PL and the models of testlets as accurate as when their baseline was saved?
replications: 30
conditions:
  N: 1000
  J: 15
  data:
    levels:
      rasch: {model: rasch, theta: {dist: normal, sd: 1.5}}
      rasch-booklets: {model: rasch, booklets: 3}
      pcm: {model: pcm, options: 4}
      rsm: {model: rsm}
      4pl: {model: 4pl}
      3pl-two-traits: {model: 3pl, traits: 2}
      bifactor: {model: 2pl, structure: bifactor, a_specific: 1.2}
      graded-bifactor: {model: grm, options: 3, structure: bifactor, testlets: {each: [1, 2, 3, 0]}}
      testlet: {model: 2pl, structure: testlet, omission_rate: 0.2}
      local-dependence: {model: rasch, local_dependence: 0.8}
fit:
  - {model: generating, where: {data: [rasch, rasch-booklets, pcm, rsm, bifactor, graded-bifactor, testlet]}}
  - {model: rasch, structure: testlet, label: testlet, where: {data: local-dependence}}
  - {model: 2pl, label: one-trait, where: {data: [rasch, bifactor]}}
  - label: priors
    priors: {a: {dist: lognormal, meanlog: 0.2, sdlog: 0.5}, g: {dist: beta, shape1: 5, shape2: 17}}
    where: {data: 3pl-two-traits}
  - label: priors
    priors:
      a: {dist: lognormal, meanlog: 0.2, sdlog: 0.5}
      g: {dist: beta, shape1: 5, shape2: 17}
      u: {dist: beta, shape1: 18, shape2: 2}
    where: {data: 4pl}
metrics:
  - {metric: [bias, rmse, coverage, log_likelihood, convergence_rate, boundary_rate, q3_star]}
