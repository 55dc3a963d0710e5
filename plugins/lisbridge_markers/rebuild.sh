#!/bin/sh
# Rebuilds the shipped model: rebuild.sh FOLDER_WITH_GSE781 [OUT]
set -eu
lisbridge train kidney-markers "$1/gse781_mas5.csv.gz" --samples "$1/gse781_samples.csv" \
    --label label --scale linear --features 'GPL96:*' --platform affymetrix-u133a-mas5 \
    --name gse781 --out "${2:-$(dirname "$0")/models/gse781.json}" --force \
    --credit "Method: Dalgin et al. 2007. Data and labels: Lenburg et al. 2003 (GEO GSE781)"
