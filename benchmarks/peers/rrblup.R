# One GBLUP fit by rrBLUP. Reports the seconds of the kinship and of REML, without loading the genotypes.
source(file.path(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))), "data.R"))
# A.mat takes calls coded -1, 0 and 1.
for (marker in seq_len(ncol(X))) X[, marker] <- X[, marker] - min(X[, marker]) - 1
seconds <- system.time(fit <- rrBLUP::mixed.solve(traits$train, K = rrBLUP::A.mat(X)))[["elapsed"]]
finish(seconds, fit$u)
