"""A copy of the trial example to work on, and the command line as a function."""

import json
import shutil
from pathlib import Path

import yaml

from lrreport.cli import run_command

EXAMPLE = Path(__file__).parents[2] / "examples" / "trial"


class Study:
    def __init__(self, folder, capsys):
        self.folder, self.capsys = Path(shutil.copytree(EXAMPLE, folder)), capsys
        self.plan, self.data, self.out = folder / "plan.yaml", folder / "trial.csv", folder / "plan-report"
        self.lock_file, self.log_file = folder / "plan.lock.json", folder / "plan.log.jsonl"
        self.edit(lambda plan: plan["settings"].update(diagnostics=False, replicates=0))

    def edit(self, change):
        plan = yaml.safe_load(self.plan.read_text(encoding="utf-8"))
        change(plan)
        self.plan.write_text(yaml.safe_dump(plan, sort_keys=False, allow_unicode=True), encoding="utf-8")

    def call(self, *arguments, status=0):
        """All that the command said."""
        self.capsys.readouterr()
        found = run_command(list(map(str, arguments)))
        said = "".join(self.capsys.readouterr())
        assert found == status, said
        return said

    def lock(self, *more, status=0):
        return self.call("lock", self.plan, *more, status=status)

    def run(self, *more, out=None, status=0):
        out = out or self.out
        self.said = self.call("run", self.plan, "--format", "none", "--out", out, *more, status=status)
        return json.loads((out / "results.json").read_bytes()) if status in (0, 3) else None

    def log(self):
        return [json.loads(line) for line in self.log_file.read_text().splitlines()]

    def spoil_data(self):
        self.data.write_text(self.data.read_text().replace(",yes\n", ",no\n", 9))


def provenances(results):
    return {name: each["provenance"] for name, each in results["comparisons"].items()}


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def probit(plan):
    for name in ("covariates", "treated"):
        plan["models"][name]["link"] = "probit"
