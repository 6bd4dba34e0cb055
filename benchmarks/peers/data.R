# Reads what every R peer is given: centred genotypes `X` and the table `traits`. `rest` holds further arguments.
arguments <- commandArgs(trailingOnly = TRUE)
rest <- arguments[-(1:3)]
traits <- read.csv(arguments[2])
X <- readBin(arguments[1], "numeric", file.size(arguments[1]) / 4, size = 4)
dim(X) <- c(nrow(traits), length(X) / nrow(traits))
training <- !is.na(traits$train)

finish <- function(seconds, predictions) write(c(seconds, predictions), arguments[3], ncolumns = 1)
