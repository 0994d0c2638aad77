# The sample size of studies/other-authors/zimmer-slopes-solve.yaml by SimSolve, for as many minutes as are given.
suppressMessages({library(SimDesign); library(mirt)})
a <- c(1.5448, 0.5634, 0.9443, 1.3162, 0.7914)
d <- c(-0.1199, 0.8459, 0.4644, -1.1618, 0.6163)
equal_slopes <- mirt.model("F = 1-5\nCONSTRAIN = (1-5, a1)")
replications <- 0

Generate <- function(condition, fixed_objects) simdata(a, d, condition$N, itemtype = "2PL")
Analyse <- function(condition, dat, fixed_objects) {
  replications <<- replications + 1
  log_likelihood <- function(model) extract.mirt(mirt(dat, model, "2PL", verbose = FALSE), "logLik")
  pchisq(2 * (log_likelihood(1) - log_likelihood(equal_slopes)), 4, lower.tail = FALSE) < 0.05
}
Summarise <- function(condition, results, fixed_objects) c(power = mean(unlist(results)))

set.seed(1)
seconds <- system.time(solved <- SimSolve(
  createDesign(N = NA), interval = c(100, 5000), b = 0.8, generate = Generate, analyse = Analyse, summarise = Summarise,
  wait.time = as.numeric(commandArgs(TRUE)[1]), replications = list(burnin.iter = 10L, burnin.reps = 20L),
  control = list(interpolate.R = 300), check.interval = FALSE, save = FALSE, verbose = FALSE
))
cat(sprintf('{"seconds": %f, "replications": %d, "value": %f}\n', sum(seconds[1:2]), as.integer(replications), solved$N))
