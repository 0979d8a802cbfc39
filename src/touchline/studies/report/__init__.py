"""One page that compares runs: `records` reads them, `comparison` groups and scores them, `page` writes it all."""
