"""What the job needs from Spark: shuffles, counters, settings and shipping."""
