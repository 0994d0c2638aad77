# Simulates the mirt_* cases and stores R mirt's answers. Run it in this folder.
suppressMessages(library(mirt))
set.seed(20270101)
N <- 800; J <- 8
theta <- matrix(rnorm(N)); a <- rlnorm(J, 0.3, 0.25); d <- rnorm(J, 0, 0.8)
steps <- outer(d, c(1.3, 0, -1.3), "+")
blank <- function(y) replace(y, runif(length(y)) < 0.05, NA)
numbers <- function(x) paste(format(x, digits = 10, trim = TRUE), collapse = ", ")

store <- function(name, y, fit) {
  dir.create(name, showWarnings = FALSE)
  write.csv(y, file.path(name, "responses.csv"), row.names = FALSE, na = "", quote = FALSE)
  items <- sapply(head(coef(fit, printSE = TRUE), ncol(y)), function(p) {
    p <- p[, !is.na(p["SE", ]), drop = FALSE]
    entry <- function(row) paste0('"', colnames(p), '": ', signif(p[row, ], 10), collapse = ", ")
    sprintf('{"params": {%s}, "se": {%s}}', entry("par"), entry("SE"))
  })
  scores <- function(method) {
    s <- fscores(fit, method = method, full.scores.SE = TRUE, quadpts = 121)[1:10, ]
    sprintf('"%s_first10": {"theta": [%s], "sd": [%s]}', tolower(method), numbers(s[, 1]), numbers(s[, 2]))
  }
  writeLines(sprintf('{"peer": "R mirt %s", "loglik": %.6f, "n_free_parameters": %d,\n"items": [\n%s],\n%s,\n%s}',
    packageVersion("mirt"), extract.mirt(fit, "logLik"), extract.mirt(fit, "nest"),
    paste(items, collapse = ",\n"), scores("EAP"), scores("MAP")), file.path(name, "expected.json"))
}
fit <- function(y, model, type, ...)
  mirt(y, model, itemtype = type, TOL = 1e-8, SE = TRUE, verbose = FALSE, technical = list(NCYCLES = 20000), ...)

y <- blank(simdata(a, d, Theta = theta, itemtype = "dich"))
store("mirt_2pl", y, fit(y, 1, "2PL"))
y <- simdata(a * 1.3, d, Theta = theta, itemtype = "dich", guess = 0.2)
store("mirt_3pl", y, fit(y, mirt.model("F = 1-8\nPRIOR = (1-8, g, norm, -1.4, 0.5)"), "3PL"))
store("mirt_2.5pl", y, fit(y, 1, "2PL", guess = 0.2))
y <- blank(simdata(a, steps, Theta = theta, itemtype = "graded"))
y[, 1:2] <- pmin(y[, 1:2], 2); y[, 3] <- pmin(y[, 3], 1)
store("mirt_grm", y, fit(y, 1, "graded"))
store("mirt_gpcm", y, fit(y, 1, "gpcm"))
values <- mirt(y[, 4:8], 1, itemtype = "nominal", pars = "values")
values[values$name == "a1", c("value", "est")] <- list(1, FALSE)
values[values$name == "ak3", "est"] <- TRUE
store("mirt_nrm", y[, 4:8], fit(y[, 4:8], 1, "nominal", pars = values))
