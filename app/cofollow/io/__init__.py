"""Sources of follows, sinks for results, and the stored run."""
