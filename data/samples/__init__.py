"""A table of counts joined to everything else that is known of its samples."""
