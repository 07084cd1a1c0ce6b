"""How the tables of results write their numbers."""


def short(number: float) -> str:
    return f"{number:.1e}".replace("e-0", "e-").replace("e+00", "")


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
