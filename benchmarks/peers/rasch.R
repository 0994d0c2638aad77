suppressMessages({library(mirt); library(TAM)})
source("report.R")
y <- read_table("data")
# From the intercepts of each item's categories, of which the first is 0.
answer <- function(intercepts, variance) c(rbind(1, -diff(t(intercepts))), variance)

report("R mirt", function() mirt(y, 1, "Rasch", verbose = FALSE), function(fit) {
  intercepts <- t(sapply(seq_len(ncol(y)), function(item) log(probtrace(extract.item(fit, item), matrix(0)))))
  answer(intercepts, coef(fit, simplify = TRUE)$cov)
})

for (nodes in c(21, 31, 41)) {
  control <- list(nodes = seq(-6, 6, length = nodes))
  report(sprintf("TAM (%d nodes)", nodes), function() tam.mml(y, control = control, verbose = FALSE),
         function(fit) answer(fit$AXsi, fit$variance))
}
