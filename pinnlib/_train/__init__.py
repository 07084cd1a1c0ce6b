"""The core, third of three: the objective, rules and optimisers, and the loop."""
