"""What a fitted regression answers, as labelled tables."""
