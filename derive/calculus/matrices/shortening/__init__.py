"""The parts of the search for the shortest form of an exact expression."""
