"""Beyond The Rainbow."""
