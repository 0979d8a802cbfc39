"""One page that compares runs, and the same as files for a paper.

`records` reads the runs, `labels` tells them apart, and `comparison` groups them and scores them by
the `metric`. `writing` does all that in turn, and hands the result to each of the `outputs`.
"""
