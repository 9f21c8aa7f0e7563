# Writes the .rds files beside it, of the invented study in test_formats.py.
library(phyloseq)
ids <- c("10317.000010", "01", "a-1", "s 4")
taxa <- c("Bactéroides", "b 2", "c,3")
counts <- matrix(c(1L, 4L, 7L, 0L, 0L, 5L, 8L, 2L, 1200L, 6L, 10000000L, 3L), 4, dimnames = list(ids, taxa))
metadata <- data.frame(arm = factor(c("b", "a", "b", "a"), c("b", "a")), age = c(30.5, NA, 41, 52), row.names = ids)
ranks <- matrix(c("P", "P", "Q", "G", "G", NA), 3, dimnames = list(taxa, c("Phylum", "Genus")))
tree <- ape::read.tree(text = "((a:1,b:2):3,c:4);")
tree$tip.label <- taxa
saveRDS(counts, "seqtab.rds")
saveRDS(as.data.frame(counts), "data_frame.rds", compress = "xz")
saveRDS(metadata, "metadata.rds", compress = FALSE)
saveRDS(ranks, "taxa.rds")
saveRDS(phyloseq(otu_table(t(counts), TRUE), sample_data(metadata), tax_table(ranks), tree), "phyloseq.rds")
