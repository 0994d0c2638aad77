# From the vignette of irtpwr (Zimmer, Draxler and Debelak), whose analytical answer is N = 504.
name: zimmer-slopes-solve
description: How many persons does the likelihood-ratio test need to tell these five slopes from equal ones?
conditions:
  model: 2pl
  J: 5
  a: {each: [1.5448, 0.5634, 0.9443, 1.3162, 0.7914]}
  d: {each: [-0.1199, 0.8459, 0.4644, -1.1618, 0.6163]}
fit: [1pl, 2pl]
solve:
  for: N
  between: [100, 5000]
  target: {metric: power, test: lr, versus: 1pl, at_least: 0.8}
