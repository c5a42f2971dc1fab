"""From the X that a user passes to numbers: columns, categories, encoding and scaling."""
