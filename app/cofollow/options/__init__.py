"""Options, each declared once for the flag, the keyword, the help and the check."""
