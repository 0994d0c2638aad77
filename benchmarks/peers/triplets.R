# Times R mirt's MH-RM on ranked triplets, with the MGPPM's slopes and a free intercept for each ranking.
suppressMessages(library(mirt))
ranks <- as.matrix(read.table("ranks.txt")); key <- as.matrix(read.table("key.txt"))
orders <- rbind(c(1, 2, 3), c(1, 3, 2), c(2, 1, 3), c(2, 3, 1), c(3, 1, 2), c(3, 2, 1))
items <- seq_len(nrow(key)); traits <- max(abs(key))
y <- sapply(items, function(j) match(ranks[, 3 * j - 2:0] %*% 10^(2:0), orders %*% 10^(2:0)) - 1)
colnames(y) <- paste0("block", items)
scores <- lapply(items, function(j) {
  own <- matrix(0, 6, traits)
  own[, abs(key[j, ])] <- t(t(3 - orders) * sign(key[j, ]))
  own
})
loads <- t(sapply(items, function(j) seq_len(traits) %in% abs(key[j, ]))) * 1
model <- mirt.model(loads, COV = diag(traits) == 0)
set.seed(1)
used <- system.time(mirt(y, model, itemtype = "gpcm", gpcm_mats = scores, method = "MHRM", verbose = FALSE))
cat(sum(used[1:2]))
