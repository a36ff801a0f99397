"""The race: the index of the winner of an exponential race over shared candidates."""
