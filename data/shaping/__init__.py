"""Labels, weights and splits, and the checks for copies and leaks."""
