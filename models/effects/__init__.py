"""Effects on taxa: their scales, the change in total load, and mean proportions."""
