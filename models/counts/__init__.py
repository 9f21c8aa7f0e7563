"""The latent log abundances behind a table of counts: their update, absences and evidence."""
