"""The fast ways to run an update. This is the only home of calls to torch's private functions."""
