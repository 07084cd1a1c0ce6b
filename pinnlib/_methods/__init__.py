"""One file for each method that a chapter teaches, and the few parts that they share."""
