"""Write, publish, report and read back a result."""
