import json
import os
import platform
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

import lrreport
from lrreport.runs.manifest import json_bytes, sealed
from lrreport.stored import sha256
from lrreport.verification.agreement import Agreement
from tests.audit.study import contents, probit


def reseal(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["outputs"] = {name: sha256(folder / name) for name in manifest["outputs"]}
    (folder / "manifest.json").write_bytes(json_bytes(sealed(manifest)))


@pytest.mark.parametrize("mode", [[], ["--blind"], ["--synthetic"]])
@pytest.mark.parametrize("locked", [False, True])
def test_a_run_verifies_exactly_and_nothing_is_written(study, mode, locked):
    if locked:
        study.lock()
        study.edit(probit)
    study.run(*mode)
    before = contents(study.folder)
    said = study.call("verify", study.out)
    assert said.startswith("VERIFIED") and "recompute, exactly" in said
    assert contents(study.folder) == before


def test_each_file_changed_added_or_removed_is_named(study):
    study.lock()
    study.run()
    (study.out / "results.json").write_text("{}")
    (study.out / "log-as-run.jsonl").unlink()
    (study.out / "notes").mkdir()
    (study.out / "notes" / "mine.txt").write_text("mine")
    said = study.call("verify", study.out, status=4)
    assert said.startswith("ALTERED")
    for line in ("results.json was changed", "log-as-run.jsonl was removed", "notes/mine.txt was added"):
        assert line in said


def test_a_forged_number_is_not_reproduced_and_fails_the_kept_digest(study):
    results = study.run()
    digest = json.loads((study.out / "manifest.json").read_text())["seal"]
    study.call("verify", study.out, "--digest", digest)
    results["comparisons"]["score"]["p"] *= 1.001
    (study.out / "results.json").write_text(json.dumps(results))
    reseal(study.out)
    said = study.call("verify", study.out, status=4)
    assert said.startswith("NOT REPRODUCED") and "comparisons.score.p is" in said
    assert study.call("verify", study.out, "--digest", digest, status=4).startswith("ALTERED")


def test_a_forged_long_table_is_not_reproduced(study, monkeypatch):
    monkeypatch.setattr("lrreport.report.render.render_report", lambda *_: [])
    study.call("run", study.plan, "--format", "html")
    study.call("verify", study.out)
    table = study.out / "results.csv"
    table.write_text(table.read_text().replace(",293,", ",294,", 1))
    reseal(study.out)
    assert "not reproduced: results.csv" in study.call("verify", study.out, status=4)


@pytest.mark.parametrize(
    "spoil", [lambda text: text.replace('"seed": 2024', '"seed": 1'), lambda text: text[:50], lambda text: text + " "]
)
def test_a_changed_manifest_is_an_alteration(study, spoil):
    study.run()
    manifest = study.out / "manifest.json"
    manifest.write_text(spoil(manifest.read_text()))
    assert "altered: manifest.json" in study.call("verify", study.out, status=4)


def test_a_moved_folder_needs_its_data_under_any_name(study, tmp_path):
    study.run()
    moved = shutil.move(study.out, tmp_path / "far" / "away")
    data = study.data.rename(tmp_path / "renamed.csv")
    assert study.call("verify", moved, status=1).startswith("CANNOT BE CHECKED")
    study.call("verify", moved, "--data", data)
    data.write_text(data.read_text() + "\n")
    assert "are not those that were analysed" in study.call("verify", moved, "--data", data, status=4)


def test_other_data_than_those_named_are_never_used_instead(study, tmp_path):
    study.run()
    (other := tmp_path / "other.csv").write_text("a\n1\n")
    assert "other.csv" in study.call("verify", study.out, "--data", other, status=4)


def test_changed_data_are_an_alteration_unless_the_run_holds_its_own(study):
    study.run()
    study.run("--include-data", out=study.folder / "whole")
    assert not any(b"P017,Y" in (content or b"") for content in contents(study.out).values())
    study.spoil_data()
    assert "trial.csv" in study.call("verify", study.out, status=4)
    study.call("verify", study.folder / "whole")


def test_a_run_may_share_the_folder_of_its_plan(study):
    study.lock()
    study.run(out=study.folder)
    study.call("verify", study.folder)


def test_a_run_from_a_mapping_and_a_frame_verifies(study):
    plan, frame = yaml.safe_load(study.plan.read_text()), pd.read_csv(study.data)
    del plan["data"]["file"]
    lrreport.run(plan, frame, study.out, formats="none")
    assert lrreport.verify(study.out).verdict == "cannot be checked"
    assert lrreport.verify(study.out, frame) and lrreport.verify(study.out, study.data)
    assert lrreport.verify(study.out, frame.assign(age=50)).verdict == "altered"
    study.spoil_data()
    assert lrreport.verify(study.out, study.data).verdict == "not reproduced"


def test_a_folder_that_is_no_run_is_a_wrong_call(study):
    assert "not a folder that lrreport wrote" in study.call("verify", study.folder, status=2)
    study.call("verify", study.folder / "absent", status=2)


def forge(study, change, release=None):
    """Change the results, and seal the folder again."""
    change(results := json.loads((study.out / "results.json").read_text()))
    (study.out / "results.json").write_text(json.dumps(results))
    manifest = json.loads((study.out / "manifest.json").read_text())
    manifest["versions"]["lrreport"] = release or manifest["versions"]["lrreport"]
    (study.out / "manifest.json").write_text(json.dumps(manifest))
    reseal(study.out)


def test_a_number_that_another_release_gave_is_named_with_both_releases(study):
    study.run()
    forge(study, lambda results: results["comparisons"]["score"].update(p=0.03), "0.0.9")
    said = " ".join(study.call("verify", study.out, status=1).split())
    assert said.startswith("CANNOT BE CHECKED") and "The files are intact" in said and "lrreport==0.0.9" in said
    assert "comparisons.score.p is 0.03 by lrreport 0.0.9" in said and f"by {lrreport.__version__}" in said


def test_what_a_later_release_only_adds_to_the_results_is_not_compared(study):
    def older(results):
        score = results["comparisons"]["score"]
        del results["candidates"], score["differences"], score["checklist"][0]
        score["tests"]["f"], score["restrictions"] = None, []

    study.run()
    forge(study, older, "0.0.9")
    study.call("verify", study.out)


@pytest.mark.parametrize(
    ("stored", "again", "agrees"),
    [
        ({"rows": 5_000_001}, {"rows": 5_000_000}, False),
        ({"loglik": -812345.68}, {"loglik": -812345.67}, False),
        ({"estimate": 2000.001, "se": 0.01}, {"estimate": 2000.0, "se": 0.01}, False),
        ({"estimate": 2.1e-9, "se": 1e-9}, {"estimate": 2.2e-9, "se": 1e-9}, False),
        ({"p": 2.11e-40}, {"p": 2.12e-40}, False),
        ({"se": 0.177114}, {"se": 0.177117}, False),
        ({"se": 0.177114}, {"se": 0.177117, "findings": [{"code": "separation"}]}, True),
        ({"se": 0.1772}, {"se": 0.1771, "findings": [{"code": "separation"}]}, False),
        ({"g2": 0.0, "p": 1.0}, {"g2": 1e-8, "p": 0.99992}, True),
        ({"y": [1.0, 2.0, 3.0]}, {"y": [1.0, 3.0, 2.0]}, True),
        ({"y": [1.0, 2.0, 3.0]}, {"y": [1.0, 2.01, 3.0]}, False),
    ],
)
def test_each_number_is_held_to_its_own_accuracy(stored, again, agrees):
    (agreement := Agreement()).add(stored, again, ("results.json",))
    assert (not agreement.differences) == agrees


VERIFYING = "import sys, lrreport\nfor each in sys.argv[1:]: print(*lrreport.verify(each, jobs=1).lines())"


def test_tied_and_separated_fits_verify_under_other_vector_instructions(tmp_path):
    rng, folders = np.random.default_rng(1), []
    arm, sex = np.arange(24) % 2, np.arange(24) // 12
    responses = [
        ("binomial", arm * rng.binomial(1, 0.5, 24)),
        ("binomial", np.arange(24) % 4 // 2),
        ("poisson", arm * rng.poisson(2, 24)),
        ("poisson", np.resize([8, 11, 12, 9], 24)),
        ("gaussian", rng.normal(size=24).round()),
    ]
    for number, (family, y) in enumerate(responses):
        pd.DataFrame({"arm": arm, "sex": sex, "y": y}).to_csv(data := tmp_path / f"{number}.csv", index=False)
        folders.append(tmp_path / str(number))
        lrreport.compare(
            "y ~ sex", "y ~ sex + arm", data, family, replicates=99, out=folders[-1], formats="none", jobs=1
        )
    features = " ".join(np._core._multiarray_umath.__cpu_dispatch__)
    other = os.environ | {"NPY_DISABLE_CPU_FEATURES": features}
    other |= {"OPENBLAS_CORETYPE": "Nehalem"} if platform.machine() == "x86_64" else {}
    done = subprocess.run([sys.executable, "-c", VERIFYING, *folders], env=other, capture_output=True, text=True)
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["VERIFIED"] * len(folders), (
        done.stdout + done.stderr
    )
