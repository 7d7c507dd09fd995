# edgeR's quasi-likelihood F test and limma-voom on the files that features.py wrote, with the same genes filtered out.
# Within donors each donor has a coefficient. Between donors each donor's libraries are summed.
suppressMessages(library(edgeR))
design_kind <- commandArgs(TRUE)[1]
counts <- as.matrix(read.csv("counts.csv", row.names = 1))
sheet <- read.csv("samples.csv")
kept <- read.csv("kept.csv")[[1]] == "True"
if (design_kind == "between") {
  counts <- t(rowsum(t(counts), sheet$donor, reorder = FALSE))
  sheet <- sheet[!duplicated(sheet$donor), ]
}
design <- model.matrix(if (design_kind == "within") ~ donor + tissue + I(arm == "b" & tissue == "y") else ~arm, sheet)
y <- calcNormFactors(DGEList(counts[kept, ]))
save <- function(p, file) {
  table <- data.frame(p = rep(NA, length(kept)), q = NA)
  table[kept, ] <- cbind(p, p.adjust(p, "BH"))
  write.csv(table, file, row.names = FALSE)
}
save(glmQLFTest(glmQLFit(estimateDisp(y, design), design, robust = TRUE))$table$PValue, "edgeR.csv")
save(eBayes(lmFit(voom(y, design), design), robust = TRUE)$p.value[, ncol(design)], "voom.csv")
