"""Write the specimens of a new format: `python -m tests.audit.specimens.write format-2`.

Those of a released format are never written again, since they stand for the files that users have.
"""

import os
import shutil
import sys
from pathlib import Path
from unittest import mock

from lrreport import pipeline
from lrreport.cli import run_command
from tests.audit.study import EXAMPLE


def command(line):
    with mock.patch.object(sys, "argv", ["lrreport", *line.split()]):
        assert run_command(line.split()) == 0


def without_paths(manifest, loaded, about=pipeline.about):
    return about(manifest, loaded).model_copy(update={"plan_file": None, "plan_folder": None})


os.chdir(shutil.copytree(EXAMPLE, Path(__file__).parent / sys.argv[1]))
plan = Path("plan.yaml")
plan.write_text(plan.read_text().replace("seed: 2024", "seed: 2024, diagnostics: false, replicates: 0"))
with mock.patch.object(pipeline, "about", without_paths):
    command("lock plan.yaml")
    command("power plan.yaml --trials 20 --format none")
    command("run plan.yaml --format none")
    plan.write_text(plan.read_text().replace("family: binomial,", "family: binomial, link: probit,"))
    command("lock plan.yaml --amend Probit")
    command("run plan.yaml --format none")
