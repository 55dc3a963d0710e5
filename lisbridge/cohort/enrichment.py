"""Over-representation of the changed genes in the user's gene sets."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
from scipy import stats

from lisbridge.errors import Unreadable

GeneSets = Mapping[str, frozenset[str]]
COLUMNS = ["gene_set", "measured", "changed", "expected", "p", "fdr", "genes"]


def lines(path: Path) -> list[str]:
    try:
        return [line for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise Unreadable(f"{path} is not UTF-8 text. Save it as that.") from None


def genes(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name.strip().upper() for name in names) - {"", "---", "NA"}


def read_gene_sets(paths: Iterable[Path]) -> GeneSets:
    sets: dict[str, frozenset[str]] = {}
    for path in paths:
        for line in lines(path):
            name, *rest = line.split("\t")
            if len(rest) < 2:
                raise Unreadable(
                    f"{path} is not a GMT file: '{line[:40]}' should be a name, a description "
                    "and then the genes, with tabs between."
                )
            sets[f"{name} ({path.stem})" if name in sets else name] = genes(rest[1:])
    return sets


def read_symbols(path: Path) -> GeneSets:
    """Each probe's genes, from a table's first two columns. Affymetrix puts /// between genes."""
    rows = lines(path)
    try:
        dialect = csv.Sniffer().sniff("\n".join(rows[:20]), ",;\t")
        pairs = [row for row in csv.reader(rows, dialect) if len(row) > 1]
    except csv.Error:
        raise Unreadable(f"{path} should have two columns: the probe, and its gene.") from None
    return {row[0].strip(): genes(row[1].split("///")) for row in pairs}


def genes_of(features: Iterable[str], symbols: GeneSets | None) -> frozenset[str]:
    if symbols is None:
        return genes(features)
    return frozenset(gene for feature in features for gene in symbols.get(feature, ()))


def enrichment(changed: frozenset[str], tested: frozenset[str], sets: GeneSets) -> pd.DataFrame:
    """The hypergeometric test against the genes that were tested, not against the genome."""
    rows = [
        (name, len(members), len(members & changed), " ".join(sorted(members & changed)))
        for name, whole in sets.items()
        if (members := whole & tested)
    ]
    table = pd.DataFrame(rows, columns=["gene_set", "measured", "changed", "genes"])
    if not rows:
        return table.reindex(columns=COLUMNS)
    table["expected"] = table["measured"] * len(changed) / len(tested)
    sizes, hits = table["measured"], table["changed"]
    table["p"] = stats.hypergeom.sf(hits - 1, len(tested), sizes, len(changed)).clip(0, 1)
    table["fdr"] = stats.false_discovery_control(table["p"])
    return table.sort_values("p", kind="stable")[COLUMNS]
