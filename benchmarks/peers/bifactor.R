suppressMessages(library(mirt))
source("report.R")
y <- read_table("data")

for (nodes in c(11, 21)) {
  fit <- function() bfactor(y, rep(1:5, each = 6), quadpts = nodes, verbose = FALSE)
  report(sprintf("R mirt (%d nodes)", nodes), fit, function(fit) {
    items <- coef(fit, simplify = TRUE)$items
    c(rbind(items[, "a1"], items[, "d"], rowSums(items[, 2:6])))
  })
}
