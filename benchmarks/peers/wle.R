suppressMessages(library(TAM))
source("report.R")
y <- read_table("data"); items <- read_table("items")
known <- list(resp = y, B = array(c(0 * items[, "a"], items[, "a"]), c(nrow(items), 2, 1)), AXsi = cbind(0, items[, "d"]))

report("TAM", function() tam.mml.wle2(known, progress = FALSE), function(fit) fit$theta)
