source("rasch.R")
