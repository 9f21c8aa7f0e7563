# Writes the R files beside it, of the invented study in test_formats.py.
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

study <- readRDS("phyloseq.rds")
save(study, file = "phyloseq.rda", compress = "bzip2")
sequences <- Biostrings::DNAStringSet(setNames(c("ACGT", "AACC", "GGTT"), taxa))
saveRDS(merge_phyloseq(study, sequences), "refseq.rds")
saveRDS(Matrix::Matrix(counts, sparse = TRUE), "sparse.rds")

# TreeSummarizedExperiment's own slots, on the class that it extends.
library(SingleCellExperiment)
setClass("TreeSummarizedExperiment", contains = "SingleCellExperiment",
         representation(rowTree = "list", rowLinks = "DataFrame", referenceSeq = "ANY"))
plain <- SingleCellExperiment(list(logs = log1p(t(counts)), counts = t(counts)),
                              colData = metadata, rowData = data.frame(ranks, note = "a;b"))
saveRDS(new("TreeSummarizedExperiment", plain, rowTree = list(phylo = tree),
            rowLinks = DataFrame(nodeNum = 3:1), referenceSeq = sequences), "experiment.rds")

visits <- data.frame(day = as.Date(c("2024-02-28", "2024-03-01")), row.names = c("a", "b"))
assays <- SummarizedExperiment(list(raw = t(counts), double = 2 * t(counts)))
helper <- compiler::cmpfun(local({ delayedAssign("later", 1 + 1); function(x) x + later }))
inlined <- compiler::cmpfun(eval(bquote(function(x) .(function(y, z = 2) y)(x))))
save(inlined, counts, visits, tree, assays, helper, ids, file = "workspace.RData")
