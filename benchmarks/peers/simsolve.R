# What SimSolve with mirt needs for the sample size of studies/other-authors/zimmer-slopes-solve.yaml, to within 5%.
# A whole search takes minutes, so its two factors are measured apart: the replications, and the CPU time of each.
suppressMessages({library(SimDesign); library(mirt)})
set.seed(1)
answer <- 504

# The replications are counted in searches that draw each test's outcome from its analytical power.
power_of <- function(noncentrality) pchisq(qchisq(0.95, 4), 4, noncentrality, lower.tail = FALSE)
needed <- uniroot(function(noncentrality) power_of(noncentrality) - 0.8, c(1, 50))$root
power_at <- function(N) power_of(needed * N / answer)
search <- function() {
  used <- 0
  solved <- SimSolve(
    createDesign(N = NA), interval = c(100, 5000), b = 0.8,
    analyse = function(condition, dat, fixed_objects) { used <<- used + 1; runif(1) < power_at(condition$N) },
    summarise = function(condition, results, fixed_objects) c(power = mean(unlist(results))),
    predCI.tol = power_at(1.05 * answer) - power_at(0.95 * answer),
    # By default it goes on to 9,000 replications, and first reads off an answer at 3,000.
    replications = list(burnin.iter = 15L, burnin.reps = 50L, min.total.reps = 0L), control = list(interpolate.R = 1000),
    check.interval = FALSE, save = FALSE, verbose = FALSE
  )
  cat(sprintf('{"replications": %d, "value": %f}\n', as.integer(used), solved$N))
}
for (number in 1:5) search()

a <- c(1.5448, 0.5634, 0.9443, 1.3162, 0.7914)
d <- c(-0.1199, 0.8459, 0.4644, -1.1618, 0.6163)
equal_slopes <- mirt.model("F = 1-5\nCONSTRAIN = (1-5, a1)")
rejects <- function() {
  responses <- simdata(a, d, answer, itemtype = "2PL")
  log_likelihood <- function(model) extract.mirt(mirt(responses, model, "2PL", verbose = FALSE), "logLik")
  pchisq(2 * (log_likelihood(1) - log_likelihood(equal_slopes)), 4, lower.tail = FALSE) < 0.05
}
invisible(rejects())
timed <- 100
seconds <- system.time(replicate(timed, rejects()))
cat(sprintf('{"seconds": %f}\n', sum(seconds[1:2]) / timed))
