suppressMessages(library(mirt))
source("report.R")
fit <- mirt(read_table("data"), 1, verbose = FALSE)

report("R mirt", function() itemfit(fit, "S_X2"), function(found) found$S_X2)
