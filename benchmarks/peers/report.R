# Times `fit`, and prints that with its `values` as a line of JSON. A peer that did only part of the work has a `scale`.
report <- function(peer, fit, values, scale = 1) {
  seconds <- c()
  while (length(seconds) < 4 && sum(seconds) < 20) seconds <- c(seconds, sum(system.time(result <- fit())[1:2]))
  if (length(seconds) > 1) seconds <- seconds[-1]
  cat(sprintf('{"peer": "%s", "seconds": %f, "values": [%s]}\n', peer, scale * median(seconds),
              paste(t(values(result)), collapse = ",")))
}

read_table <- function(name) as.matrix(read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv"))))
