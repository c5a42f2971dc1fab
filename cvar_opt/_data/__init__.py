"""Reading arrays, frames and labels, and the passes over dense, sparse, chunked and device rows."""
