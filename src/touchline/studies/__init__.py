"""Many runs: sweeps, tuning, the runners that carry both out, and the report that compares them."""
