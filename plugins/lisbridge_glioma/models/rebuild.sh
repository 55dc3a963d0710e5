#!/bin/sh
# Rebuilds the shipped models. Usage: rebuild.sh FOLDER, where FOLDER holds tcga_expr176.csv.gz
# (log2 expression, with the paper's labels) and model_gene_lists.csv (its 1,000 gene lists).
set -eu
models=$(cd "$(dirname "$0")" && pwd)
cd "$1" # so that a model records no path of this machine

train() {
    name=$1
    shift
    lisbridge train glioma-subtype tcga_expr176.csv.gz --scale log2 --platform tcga-rnaseq \
        --label tp_cluster --where 'tp_cluster!=ambiguous' \
        --credit 'Fitted on data of The Cancer Genome Atlas, with the panel and labels of Tran et al. 2021' \
        --name "$name" --out "$models/$name.json" --force "$@"
}

train tcga-rank --method rank
train tcga-ensemble --option gene_lists=model_gene_lists.csv --option digits=3
