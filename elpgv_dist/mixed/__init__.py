"""The linear mixed model, with its variances estimated by REML.

`model` names the terms, and `covariances` relates the levels of a genetic one. `plan` chooses between two solvers.
The dense one (`dense`) works by `spectral` decomposition for one variance ratio, and by `cholesky` for more. The
matrix-free one (`matrix_free`) works by `lanczos` steps for one, and by `stochastic` REML for more. Inside this
package, variances are in units of the residual's: V = W^-1 + sum of ratio_k V_k, and P is REML's projection for that V.
"""
