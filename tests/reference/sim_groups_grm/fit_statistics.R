# Writes fit_statistics.json: R mirt 1.46.1 on the three groups, with equal items and with items 1 to 4 as anchors.
suppressMessages(library(mirt))
data <- read.csv("responses.csv")
y <- (as.matrix(data[, -1]) >= 2) + 0
one <- function(anchors) {
  fit <- multipleGroup(y, 1, factor(data$group), invariance = c(colnames(y)[anchors], "free_means", "free_var"),
                       TOL = 1e-7, verbose = FALSE)
  m2 <- M2(fit)
  sprintf('{"m2": %.4f, "df": %d, "srmsr": [%s]}', m2$M2, m2$df,
          paste(round(unlist(m2[grep("SRMSR", names(m2))]), 6), collapse = ", "))
}
cat(sprintf('{"equal": %s,\n "anchored": %s}\n', one(1:8), one(1:4)), file = "fit_statistics.json")
