"""What may follow the counting of pairs: solving for ridge, and finding rules."""
