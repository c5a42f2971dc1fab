"""`decide_book`: from a fitted policy's forecast to the decisions on a whole book."""
