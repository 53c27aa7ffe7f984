"""The study's report: one HTML file that needs nothing else."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from striate.analysis import patch
from striate.analysis.run_figures import run_label
from striate.analysis.summary import Summary, results_folder
from striate.protocols.files import FORMAT_VERSION, software_versions, write_bytes
from striate.protocols.study import Study


def needs_attention(summary: Summary) -> Iterator[str]:
    """Everything about one participant and task that someone should read."""
    for name, log in summary.logs.items():
        yield from (f"{run_label(name)}: {warning}" for warning in log.warnings)
    warnings = [
        warning for reports in summary.decoding.values() for report in reports for warning in report.warnings
    ]
    yield from dict.fromkeys([*(summary.glm.warnings if summary.glm else ()), *warnings, *summary.notes])


def marks(summary: Summary) -> list[str]:
    """The ways in which these are not a real participant's data."""
    found = {
        "emulated": any(log.emulated for log in summary.logs.values()),
        "practice": any(log.practice for log in summary.logs.values()),
        "simulated BOLD": summary.glm and summary.glm.simulated,
    }
    return [mark for mark, applies in found.items() if applies]


def write_report(study: Study, summaries: Sequence[Summary], unrecovered: Sequence[str]) -> Path:
    def embed(summary: Summary, name: str) -> str:
        path = summary.figure_file(study, name)
        return (
            "data:image/png;base64," + base64.b64encode(path.read_bytes() if path.exists() else b"").decode()
        )

    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        embed=embed, marks=marks, needs_attention=needs_attention, run_label=run_label, patch_rule=patch
    )
    page = templates.get_template("report.html").render(
        title=study.root.resolve().name,
        summaries=summaries,
        unrecovered=unrecovered,
        version=software_versions()["striate"],
        format_version=FORMAT_VERSION,
    )
    write_bytes(path := results_folder(study) / "report.html", page.encode())
    return path
