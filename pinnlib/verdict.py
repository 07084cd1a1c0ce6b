Verdict=judge=None
