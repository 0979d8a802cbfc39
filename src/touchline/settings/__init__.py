"""From a settings file and flags to validated objects."""
