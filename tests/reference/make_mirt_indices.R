# Stores R mirt's Q3, CFI and TLI for two of the sim_* cases. Run it in this folder.
suppressMessages(library(mirt))
numbers <- function(x) paste(format(c(x), digits = 8, trim = TRUE), collapse = ", ")

entry <- function(case, type, columns) {
  y <- read.csv(file.path(case, "responses.csv"))[, columns]
  fit <- mirt(y, 1, itemtype = type, TOL = 1e-7, verbose = FALSE)
  overall <- M2(fit)
  sprintf('"%s": {"m2star": %.6f, "cfi": %.8f, "tli": %.8f, "q3": [%s]}', case, overall$M2, overall$CFI, overall$TLI,
          numbers(residuals(fit, type = "Q3", verbose = FALSE)))
}
dir.create("mirt_indices", showWarnings = FALSE)
writeLines(sprintf('{"peer": "R mirt %s",\n%s,\n%s}', packageVersion("mirt"), entry("sim_testlet", "2PL", 1:12),
                   entry("sim_pcm", "Rasch", 1:8)), "mirt_indices/expected.json")
