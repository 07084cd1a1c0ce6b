"""``solve``: the choices that a user of ``train`` would make, made by rule."""
