suppressMessages(library(mirt))
source("report.R")

report_density <- function(dentype) {
  y <- read_table("data")
  report("R mirt", function() mirt(y, 1, dentype = dentype, verbose = FALSE), function(fit) {
    c(t(coef(fit, simplify = TRUE)$items[, 1:2]), fit@Model$Theta, fit@Internals$Prior[[1]])
  })
}
