# Simulates draws, and stores what the packages loo and posterior say of them. Run it in this folder.
suppressMessages({library(loo); library(posterior)})
set.seed(20270102)
y <- c(rnorm(11), 4); draws <- 400
heights <- round(sapply(y, dnorm, mean = rnorm(draws, mean(y), 0.4), sd = exp(rnorm(draws, 0.2, 0.2)), log = TRUE), 6)
chains <- lapply(c(-0.2, 0.3, 0.9), function(phi) round(replicate(4, arima.sim(list(ar = phi), 100)), 6))
chains[[2]][, 1] <- 2 * chains[[2]][, 1]
left_out <- suppressWarnings(loo(heights, r_eff = 1)); widely <- suppressWarnings(waic(heights))$estimates
jsonlite::write_json(list(
  peer = sprintf("loo %s, posterior %s", packageVersion("loo"), packageVersion("posterior")),
  heights = t(heights), waic = widely["waic", 1], p_waic = widely["p_waic", 1], loo = left_out$estimates["looic", 1],
  pareto_k = max(pareto_k_values(left_out)), chains = chains, rhat = sapply(chains, rhat), ess = sapply(chains, ess_bulk)
), "loo/expected.json", digits = 8, auto_unbox = TRUE)
