"""The 22 problems of PINNacle (Hao et al., 2024), each with a reference of our own."""
