source("density.R")
report_density("Davidian-4")
