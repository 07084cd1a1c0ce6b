"""Fixed waves in overlapping patches: a network that is linear in its parameters, and local."""
