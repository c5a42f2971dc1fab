"""The small matrices that an inner solver works on. A new kind of storage is one new file."""
