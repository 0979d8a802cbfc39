"""Google Research Football (Kurach et al., 2020), driven through its optional engine."""
