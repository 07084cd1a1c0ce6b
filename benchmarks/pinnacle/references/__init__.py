"""Classical solutions of the problems, which share nothing with ``solve`` but the inputs.

A solver takes a resolution and the coordinates of any points, and gives each field there.
"""
