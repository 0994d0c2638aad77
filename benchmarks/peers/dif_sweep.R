suppressMessages(library(mirt))
source("report.R")
data <- read_table("data"); group <- data[, "group"]; y <- data[, colnames(data) != "group"]

report("R mirt", function() {
  equal <- multipleGroup(y, 1, factor(group), invariance = c(colnames(y), "free_means", "free_var"), verbose = FALSE)
  DIF(equal, c("a1", "d"), scheme = "drop", verbose = FALSE)
}, function(tests) tests$X2)
