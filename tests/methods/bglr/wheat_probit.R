# Makes wheat_probit.csv with BGLR 1.1.4: Rscript wheat_probit.R SHARED_FOLDER
#
# The held-out rows are left out of the fit, not set to NA. With NA in an ordinal response, BGLR puts the top
# threshold at qnorm(share observed) and not at infinity. That caps the cases' liabilities, and on these data it
# shrinks the genetic values to between a third and a sixth of their size.
library(BGLR)
shared <- commandArgs(trailingOnly = TRUE)[1]
markers <- scale(as.matrix(read.csv(file.path(shared, "data/wheat/wheat_geno.csv"), row.names = 1)), scale = FALSE)
lines <- read.csv(file.path(shared, "reference/wheat_binary_values.csv"))
held <- lines$held_out == 1

values <- function(seed, prior) {
  set.seed(seed)
  fit <- BGLR(lines$y[!held], response_type = "ordinal", ETA = list(c(list(X = markers[!held, ]), prior)),
              nIter = 60000, burnIn = 12000, verbose = FALSE, saveAt = tempfile())
  markers[held, ] %*% fit$ETA[[1]]$b
}
priors <- list(bayesa = list(model = "BayesA"), bayescpi = list(model = "BayesC", probIn = 0.5, counts = 10))
means <- sapply(priors, function(prior) rowMeans(sapply(1:2, values, prior)))
write.csv(round(means, 5), "wheat_probit.csv", row.names = FALSE, quote = FALSE)
