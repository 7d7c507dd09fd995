"""Running Quarto on a source, apart from the user's settings and files."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from joblib import cpu_count

from lrreport.report.toolchain import SERIES, Quarto, RenderError, cache_folder
from lrreport.report.word import finish_word

_TARGETS = {"html": "html", "pdf": "typst", "docx": "docx"}
# Beside the PATH, what Windows needs in order to start any program.
_INHERITED = ("PATH", "PATHEXT", "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC")
_SCRATCH = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TMPDIR", "TEMP", "TMP")
_USER_FONTS = (".fonts", ".local/share/fonts", "Library/Fonts", "AppData/Local/Microsoft/Windows/Fonts")
_ARCHIVAL = b"    pdf-standard: a-2b\n"


def run_quarto(
    quarto: Quarto, source: Path, support: Path, formats: Sequence[str], date: datetime, jobs: int | None
) -> list[str]:
    """Put the documents beside `source`, and return warnings. With two jobs, the PDF is made beside the others."""
    untested = f"Quarto {quarto.version} is not of the tested series, {SERIES}. Look over the pages."
    apart = {"pdf"} if (jobs or cpu_count()) > 1 else set()
    groups = [[name for name in dict.fromkeys(formats) if (name in apart) == is_apart] for is_apart in (False, True)]
    with ThreadPoolExecutor() as threads:
        each = threads.map(lambda group: _rendered(quarto, source, support, group, date), filter(None, groups))
        return list(dict.fromkeys([untested] * (not quarto.tested) + [text for found in each for text in found]))


def _rendered(quarto: Quarto, source: Path, support: Path, formats: Sequence[str], date: datetime) -> list[str]:
    """From a copy of `source`, so that Quarto's scratch files never reach its folder."""
    warnings = []
    with TemporaryDirectory(prefix="lrreport-", ignore_cleanup_errors=True) as scratch:
        home, work = Path(scratch), Path(scratch, "work")
        shutil.copytree(support, work / support.name)
        shutil.copy(source.with_name("_quarto.yml"), work)
        copy = Path(shutil.copy(source, work))
        # Quarto's own fonts give the same pages on every machine, so others are tried only for what they lack.
        done = _render(quarto, copy, formats, home, date, {"TYPST_IGNORE_SYSTEM_FONTS": "true"})
        if _lacks_glyphs(done):
            done = _render(quarto, copy, formats, home, date, _installed_fonts())
        if _lacks_glyphs(done):
            warnings.append(
                "No font here has some characters of your labels. They show as boxes, and the PDF is not PDF/A. "
                "Install a font that has them, such as Noto Sans CJK, or name its folder in TYPST_FONT_PATHS."
            )
            source.write_bytes(source.read_bytes().replace(_ARCHIVAL, b"", 1))
            shutil.copy(source, work)
            done = _render(quarto, copy, formats, home, date, _installed_fonts())
        outputs = [copy.with_suffix(f".{suffix}") for suffix in formats]
        if done.returncode or not all(output.is_file() for output in outputs):
            raise RenderError(
                f"Quarto {quarto.version} could not render {source.name}. Put right what it reports below, or name "
                f"another Quarto {SERIES} in LRREPORT_QUARTO, and run again.\n{_last_words(done.stdout)}"
            )
        for output in outputs:
            finish = {".pdf": _finish_pdf, ".docx": finish_word}.get(output.suffix, shutil.copyfile)
            finish(output, source.with_name(output.name))
    # Quarto exits with 0 after these.
    return warnings + re.findall(r"Unable to resolve crossref \S+|layout did not converge", done.stdout)


def _lacks_glyphs(done: subprocess.CompletedProcess[str]) -> bool:
    return bool(done.returncode) and "could not be displayed with font" in done.stdout


def _installed_fonts() -> dict[str, str]:
    """Typst finds the system's fonts itself, but not the user's, whose home it is not shown."""
    named = filter(None, os.environ.get("TYPST_FONT_PATHS", "").split(os.pathsep))
    folders = [*(Path(name).absolute() for name in named), *(Path.home() / name for name in _USER_FONTS)]
    return {"TYPST_FONT_PATHS": os.pathsep.join(map(str, folders))}


def _render(
    quarto: Quarto, source: Path, formats: Sequence[str], home: Path, date: datetime, fonts: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    environment = {
        **{key: os.environ[key] for key in _INHERITED if key in os.environ},
        **dict.fromkeys(_SCRATCH, str(home)),
        **quarto.environment,
        "DENO_DIR": str(cache_folder() / "deno"),  # Quarto's compiled code; it does without if this is read-only
        "LANG": "C.UTF-8",
        "NO_COLOR": "1",
        "SOURCE_DATE_EPOCH": str(int(date.timestamp())),
        **fonts,
    }
    targets = ",".join(_TARGETS[name] for name in formats)
    try:
        return subprocess.run(
            [quarto.program, "render", source.name, "--to", targets],
            cwd=source.parent,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise RenderError(
            f"{quarto.program} did not start: {error}. Name another Quarto in LRREPORT_QUARTO."
        ) from error


def _last_words(output: str) -> str:
    lines = [line for line in output.partition("Stack trace:")[0].splitlines() if line.strip()]
    return "\n".join(f"  {line[:200]}" for line in lines[-15:])


def _finish_pdf(rendered: Path, target: Path) -> None:
    """Linearise for fast web view, and open with the bookmarks showing."""
    import pikepdf

    with pikepdf.open(rendered) as pdf:
        pdf.Root.PageMode = pikepdf.Name.UseOutlines
        pdf.save(target, linearize=True, deterministic_id=True, fix_metadata_version=False)
