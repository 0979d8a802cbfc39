"""Write a report: its page, and beside it the same as CSV, LaTeX and figure files."""

import logging
from collections.abc import Sequence
from pathlib import Path

from touchline.base.errors import InputError
from touchline.base.files import write_whole
from touchline.studies.options import ReportOptions
from touchline.studies.report.comparison import compare
from touchline.studies.report.labels import told_apart
from touchline.studies.report.metric import require_metric
from touchline.studies.report.outputs.content import Content
from touchline.studies.report.outputs.csv_files import (
    improvement_rows,
    run_rows,
    score_rows,
    write_csv_files,
)
from touchline.studies.report.outputs.figures import FigureFiles
from touchline.studies.report.outputs.latex import write_latex
from touchline.studies.report.outputs.page import render_page
from touchline.studies.report.outputs.single_figures import write_single_figures
from touchline.studies.report.records import read_folders
from touchline.studies.results import Report

logger = logging.getLogger("touchline")


def write_report(folders: Sequence[Path], options: ReportOptions) -> Report:
    """Compare the runs and studies in or below the folders."""
    output = options.output
    if output.suffix not in (".html", ".htm"):
        raise InputError(f"The output must be an .html file, not {output}.")
    content = _read_content(folders, options)
    files = output.with_name(f"{output.stem}_files")
    files.mkdir(parents=True, exist_ok=True)
    page = render_page(content, FigureFiles(files, options.figures), options)
    if content.runs:
        write_csv_files(content, files)
        write_latex(content, files / "scores.tex")
        if options.single_figures:
            write_single_figures(content, FigureFiles(files / "single", options.figures), options)
    write_whole(output, page.encode(errors="replace"))
    for remark in content.remarks:
        logger.warning("%s", remark)
    return Report(
        output,
        files,
        score_rows(content),
        run_rows(content),
        content.remarks,
        improvement_rows(content),
    )


def _read_content(folders: Sequence[Path], options: ReportOptions) -> Content:
    found = read_folders(folders)
    if not (found.runs or found.studies):
        places = ", ".join(map(str, folders))
        raise InputError("\n".join([f"There is no run or study in {places}.", *found.unreadable]))
    if options.metric:
        require_metric(options.metric, found.runs)
    runs, kept_apart = told_apart(found.runs)
    comparisons, repeated = compare(runs, options)
    remarks = repeated + kept_apart + found.unreadable
    return Content(runs, comparisons, found.studies, remarks)
