# Stores lavaan's ULS answer for the Thurstonian model of lavaan_tirt. Run it in this folder.
suppressMessages(library(lavaan))
ranks <- read.csv("lavaan_tirt/responses.csv"); key <- as.matrix(read.csv("lavaan_tirt/key.csv")[-1])
pairs <- list(); model <- c("f1 ~~ 1*f1 + r1*f2 + r2*f3", "f2 ~~ 1*f2 + r3*f3", "f3 ~~ 1*f3")
say <- function(...) model <<- c(model, gsub("#", j, sprintf(...)))
for (j in seq_len(nrow(key))) {
  for (pair in list(1:2, c(1, 3), 2:3)) {
    k <- pair[1]; l <- pair[2]; y <- sprintf("y%d_%d%d", j, k, l)
    pairs[[y]] <- as.integer(ranks[[3 * j - 3 + k]] < ranks[[3 * j - 3 + l]])
    say("%s | g#_%d%d*t1; %s ~~ 0*%s", y, k, l, y, y)
  }
  # Each statement's utility is a factor, and a pair's latent response is the difference of two.
  say("t#_1 =~ 1*y#_12 + 1*y#_13; t#_2 =~ -1*y#_12 + 1*y#_23; t#_3 =~ -1*y#_13 + -1*y#_23")
  say("t#_1 ~~ 1*t#_1; t#_2 ~~ u#_2*t#_2 + start(1)*t#_2; t#_3 ~~ u#_3*t#_3 + start(1)*t#_3; g#_13 == g#_12 + g#_23")
  for (k in 1:3) say("f%d =~ a#_%d*t#_%d + start(%d)*t#_%d", abs(key[j, k]), k, k, sign(key[j, k]), k)
}
fit <- lavaan(model, as.data.frame(pairs), ordered = TRUE, estimator = "ULS", parameterization = "theta",
              se = "robust.sem", test = "scaled.shifted")
stopifnot(lavInspect(fit, "converged"))
laid_out <- function(p) {
  take <- function(...) unname(p[sprintf(...)])
  items <- lapply(seq_len(nrow(key)), function(j) list(
    a = take("a%d_%d", j, 1:3), b = c(0, take("g%d_1%d", j, 2:3)), uniqueness = take("u%d_%d", j, 2:3)))
  list(items = items, correlation = take("r%d", 1:3))
}
test <- lavInspect(fit, "test")$scaled.shifted
jsonlite::write_json(c(list(peer = paste("lavaan", packageVersion("lavaan"))), laid_out(coef(fit)),
                       list(se = laid_out(sqrt(diag(vcov(fit)))), test = list(statistic = test$stat, df = test$df))),
                     "lavaan_tirt/expected.json", digits = 7, auto_unbox = TRUE)
