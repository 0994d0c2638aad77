suppressMessages({library(mirt); library(TAM)})
source("report.R")
data <- read_table("data"); x <- data[, c("x1", "x2")]; y <- data[, !colnames(data) %in% colnames(x)]

report("R mirt", function() mirt(y, 1, covdata = data.frame(x), formula = ~ x1 + x2, verbose = FALSE), function(fit) {
  c(t(coef(fit, simplify = TRUE)$items[, 1:2]), fit@Model$lrPars@beta[-1])
})

report("TAM", function() tam.mml.2pl(y, Y = x, verbose = FALSE), function(fit) {
  c(rbind(fit$B[, 2, 1], fit$AXsi[, 2]), fit$beta[-1])
})
