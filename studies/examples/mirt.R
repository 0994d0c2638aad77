# Rscript mirt.R DATA.csv RESULT.csv
files <- commandArgs(trailingOnly = TRUE)
fit <- mirt::mirt(read.csv(files[1]), 1, itemtype = "2PL", verbose = FALSE)
items <- mirt::coef(fit, simplify = TRUE)$items
found <- list(
  a = items[, "a1"],
  d = items[, "d"],
  theta = mirt::fscores(fit)[, 1],
  log_likelihood = mirt::extract.mirt(fit, "logLik"),
  converged = as.numeric(mirt::extract.mirt(fit, "converged"))
)
write.csv(data.frame(name = rep(names(found), lengths(found)), value = unlist(found)), files[2], row.names = FALSE)
