suppressMessages({library(mirt); library(TAM)})
source("report.R")
data <- read_table("data"); group <- data[, "group"]; y <- data[, colnames(data) != "group"]

report("R mirt", function() {
  multipleGroup(y, 1, factor(group), invariance = c(colnames(y), "free_means", "free_var"), verbose = FALSE)
}, function(fit) {
  focal <- coef(fit, simplify = TRUE)[[2]]
  c(t(focal$items[, 1:2]), focal$means, focal$cov)
})

report("TAM", function() tam.mml.2pl(y, group = group, verbose = FALSE), function(fit) {
  variances <- fit$variance[match(0:1, group)]
  c(rbind(fit$B[, 2, 1] * sqrt(variances[1]), fit$AXsi[, 2]), fit$beta[2] / sqrt(variances[1]), variances[2] / variances[1])
})
