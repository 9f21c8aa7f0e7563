"""Running chains: the driver, compilation, and the machine's cores and memory."""
