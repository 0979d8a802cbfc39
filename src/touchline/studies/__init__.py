"""Many runs: sweeps, tuning, and the report that compares them."""
