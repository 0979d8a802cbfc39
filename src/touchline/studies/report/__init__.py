"""One page that compares runs.

`records` reads the runs, `labels` tells them apart, and `comparison` groups and scores them.
`writing` does all that in turn, and hands the result to `page` and `csv_files`.
"""
