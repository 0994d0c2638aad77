# Tables of coefficients as mirt's users save them, each with mirt's own curves at theta = 0.7.
# Run it in tests/reference, after make_mirt_cases.R.
library(mirt)
for (model in c("2pl", "3pl", "grm", "gpcm", "nrm")) {
  data <- read.csv(file.path(paste0("mirt_", model), "responses.csv"))[, 1:5]
  type <- c("2pl" = "2PL", "3pl" = "3PL", grm = "graded", gpcm = "gpcm", nrm = "nominal")[model]
  fit <- mirt(data, 1, type, verbose = FALSE)
  path <- function(name) file.path("mirt_tables", paste0(model, "-", name, ".csv"))
  write.csv(coef(fit, simplify = TRUE)$items, path("intercepts"))
  write.csv(coef(fit, simplify = TRUE, IRTpars = TRUE)$items, path("difficulties"))
  write.csv(t(probtrace(fit, matrix(0.7))), path("curves"))
}
