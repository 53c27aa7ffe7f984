"""The words and tables that the results of decoding share."""

from pathlib import Path

import pandas as pd

from striate.analysis.sections import Section
from striate.protocols.analyses.decoding import Variant
from striate.protocols.study import Classifier
from striate.protocols.tables import write_table


def save_table(section: Section, out: Path, name: str, table: pd.DataFrame, simulated: bool) -> None:
    """Write `name`.tsv with six significant digits, and a column that says whether the data are simulated."""
    short = {
        column: [float(f"{value:.6g}") for value in table[column]] for column in table.select_dtypes("float")
    }
    write_table(out / f"{name}.tsv", table.assign(**short, simulated=str(simulated).lower()))
    section.add_files(out, out / f"{name}.tsv")


def describe_classifier(classifier: Classifier, variant: Variant) -> str:
    if classifier == "svm":
        scaled = (
            "the training and the test set each scaled to -1..1"
            if variant.scaling == "separate"
            else "units scaled on the training runs"
        )
        return f"a linear support vector machine (C = 1, one class against one, {scaled})"
    if variant.shrinkage == 0:
        return "plain linear discriminant analysis"
    amount = "the Ledoit-Wolf intensity" if variant.shrinkage is None else f"{variant.shrinkage:g}"
    return f"linear discriminant analysis (covariance shrunk by {amount})"


def with_p(p: float | None, name: str = "p") -> str:
    return "" if p is None or pd.isna(p) else f", {name} = {p:.2g}"
