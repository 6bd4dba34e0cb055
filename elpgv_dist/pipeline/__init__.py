"""The stages of `fit` and `cv`. Each is a function of what those before it returned, and runs once.

    reading -> checking -> splitting -> screening -> adjusting -> members -> weighting -> summarising

`fit` is one split with nothing held out, and `cv` is many. `plan` says beforehand what the stages will take.
"""
