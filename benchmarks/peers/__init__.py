"""elpgv beside its peers, on the same data and the same core."""
