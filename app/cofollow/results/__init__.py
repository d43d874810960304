"""From counts to the tables that each command returns."""
