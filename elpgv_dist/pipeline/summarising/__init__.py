"""The last stage: the tables, the model and the figures of a fit or of a cross-validation."""
