"""From a function's statements to typed IR, by running them on descriptions of values."""
