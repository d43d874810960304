"""Count followers, choose the threshold and broadcast the accounts that reach it."""
