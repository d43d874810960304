"""Where reading ends: checked rows are sorted into shards, with each user in one of them."""
