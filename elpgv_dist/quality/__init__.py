"""Quality control: filters on markers and samples, and thinning by linkage disequilibrium."""
