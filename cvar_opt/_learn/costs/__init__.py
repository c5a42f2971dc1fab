"""Cost tables: build them, read them, and price decisions with them."""
