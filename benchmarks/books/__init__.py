"""`decide_book` on real and on simulated books."""
