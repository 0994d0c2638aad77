source("density.R")
report_density("empiricalhist")
