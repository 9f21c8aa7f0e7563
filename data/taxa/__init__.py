"""Tables of counts: their taxa, lineages, filters and log-ratio coordinates."""
