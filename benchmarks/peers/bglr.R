# One BGLR chain on the training samples. Arguments: the model, the trait and the sweeps. Reports seconds a sweep.
source(file.path(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))), "data.R"))
sweeps <- as.integer(rest[3])
binary <- rest[2] == "case"
others <- X[!training, ]
X <- X[training, ]
term <- list(X = X, model = rest[1])
if (rest[1] == "BayesB") term <- c(term, probIn = 0.1, counts = 1e6)

# With `verbose`, BGLR prints a rule after each sweep. Noting the time instead of printing leaves its set-up out.
ticks <- numeric()
note <- function(...) if (startsWith(..1, "---")) ticks[length(ticks) + 1] <<- as.numeric(Sys.time())
bglr <- BGLR::BGLR
environment(bglr) <- list2env(list(message = compiler::cmpfun(note)), parent = asNamespace("BGLR"))
# A new environment drops the byte code, and R would otherwise run BGLR slower, or compile during the sweeps.
bglr <- compiler::cmpfun(bglr)

set.seed(1)
fit <- bglr(traits[training, rest[2]], response_type = if (binary) "ordinal" else "gaussian", ETA = list(term),
            nIter = sweeps, burnIn = sweeps %/% 5, verbose = TRUE)
stopifnot(length(ticks) == sweeps)
predictions <- numeric(nrow(traits))
predictions[!training] <- others %*% fit$ETA[[1]]$b
finish(mean(diff(ticks)), predictions)
