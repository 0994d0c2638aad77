# Times R mirt and TAM on one file. Prints their estimates in simstudy's order, as lines of JSON.
suppressMessages({library(mirt); library(TAM)})
source("report.R")
arguments <- commandArgs(TRUE)
y <- as.matrix(read.csv(arguments[1])); model <- arguments[2]
K <- max(y) + 1

types <- c("2pl" = "2PL", "3pl" = "3PL", grm = "graded", gpcm = "gpcm", nrm = "nominal")
if (model %in% names(types))
  report("R mirt", function() mirt(y, 1, itemtype = types[[model]], verbose = FALSE), function(fit) {
    p <- coef(fit, simplify = TRUE)$items
    switch(model, "2pl" = p[, 1:2], "3pl" = p[, 1:3], grm = p, gpcm = p[, c("a1", paste0("d", 1:(K - 1)))],
           nrm = cbind(p[, 1] * p[, paste0("ak", 0:(K - 1))], p[, paste0("d", 0:(K - 1))]))
  })

if (model == "2d2pl") {
  half <- ncol(y) / 2
  halves <- mirt.model(sprintf("F1 = 1-%d\nF2 = %d-%d\nCOV = F1*F2", half, half + 1, ncol(y)))
  report("R mirt", function() mirt(y, halves, verbose = FALSE), function(fit) {
    p <- coef(fit, simplify = TRUE)
    c(rbind(rowSums(p$items[, 1:2]), p$items[, "d"]), p$cov[2, 1])
  })
}

if (model %in% c("2pl", "gpcm", "nrm"))
  for (nodes in c(21, 41))
    report(sprintf("TAM (%d nodes)", nodes), function() {
      tam.mml.2pl(y, irtmodel = if (model == "gpcm") "GPCM" else "2PL", verbose = FALSE,
                  control = list(nodes = seq(-6, 6, length = nodes)))
    }, function(fit) if (model == "nrm") cbind(fit$B[, , 1], fit$AXsi) else cbind(fit$B[, 2, 1], fit$AXsi[, -1]))
