"""Whether a solution can be trusted, judged without a reference; and if not, why."""
