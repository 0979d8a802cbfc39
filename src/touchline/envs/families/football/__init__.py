"""Google Research Football (Kurach et al., 2020), driven through its engine. The engine is optional."""
