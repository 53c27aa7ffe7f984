"""Reports of a study or of one fit, each an HTML file that needs nothing else."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from striate.analysis import patch
from striate.analysis.fit_figures import describe
from striate.analysis.glm import GlmResult
from striate.analysis.glm_files import report_file
from striate.analysis.methods import methods_paragraph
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
    warnings += [warning for section in summary.sections.values() for warning in section.warnings]
    yield from dict.fromkeys([*(summary.glm.warnings if summary.glm else ()), *warnings, *summary.notes])


def marks(summary: Summary) -> list[str]:
    """The ways in which these are not a real participant's data."""
    found = {
        "emulated": summary.emulated_group or any(log.emulated for log in summary.logs.values()),
        "practice": any(log.practice for log in summary.logs.values()),
        "simulated BOLD": (summary.glm and summary.glm.simulated)
        or (summary.made_up and "prf" in summary.sections),
    }
    return [mark for mark, applies in found.items() if applies]


def write_report(study: Study, summaries: Sequence[Summary], unrecovered: Sequence[str]) -> Path:
    def picture(summary: Summary, name: str) -> bytes:
        return path.read_bytes() if (path := summary.figure_file(study, name)).exists() else b""

    return _write(
        results_folder(study) / "report.html", study.root.resolve().name, summaries, unrecovered, picture
    )


def write_fit_report(fit: GlmResult) -> Path:
    """A page of one fit's maps, checks and methods, beside its betas."""
    quality, figures = describe(fit, {}, None)
    made = fit.provenance
    summary = Summary(
        sub=made.sub, task=made.task, glm=made, quality=quality, figures={topic: topic for topic in figures}
    )

    def picture(_: Summary, name: str) -> bytes:
        figures[name].savefig(content := io.BytesIO())
        return content.getvalue()

    return _write(report_file(fit.betas), summary.stem, [summary], [], picture)


def _write(
    path: Path,
    title: str,
    summaries: Sequence[Summary],
    unrecovered: Sequence[str],
    picture: Callable[[Summary, str], bytes],
) -> Path:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        embed=lambda summary, name: (
            "data:image/png;base64," + base64.b64encode(picture(summary, name)).decode()
        ),
        marks=marks,
        methods_paragraph=methods_paragraph,
        needs_attention=needs_attention,
        run_label=run_label,
        patch_rule=patch,
    )
    page = templates.get_template("report.html").render(
        title=title,
        summaries=summaries,
        unrecovered=unrecovered,
        version=software_versions()["striate"],
        format_version=FORMAT_VERSION,
    )
    write_bytes(path, page.encode())
    return path
