"""SLURM's commands, as far as a study uses them, with the refusals of a real cluster.

There is no sacct. Jobs run one after another inside `sbatch`'s background process.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path


def install(folder, monkeypatch, **behaviour):
    """`behaviour` has `max_array_size` and `requeues`."""
    folder.mkdir()
    for name in ("sbatch", "srun", "squeue", "scontrol"):
        words = shlex.join([sys.executable, __file__, str(folder), name])
        (folder / name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        (folder / name).chmod(0o755)
    defaults = {"max_array_size": 1001, "requeues": True}
    (folder / "behaviour.json").write_text(json.dumps(defaults | behaviour))
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))


def scripts(folder):
    return [path.read_text() for path in sorted(folder.glob("*.script"))]


def sbatch(folder, behaviour, script):
    text, number = Path(script).read_text(), str(101 + len(scripts(folder)))
    array = re.search(r"#SBATCH --array=0-(\d+)", text)
    if array and int(array[1]) >= behaviour["max_array_size"]:
        sys.exit("sbatch: error: Batch job submission failed: Invalid job array specification")
    (folder / f"{number}.script").write_text(text)
    jobs = [f"{number}_{task}" for task in range(int(array[1]) + 1)] if array else [number]
    for job in jobs:
        (folder / f"{job}.queued").touch()
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    subprocess.Popen([sys.executable, __file__, folder, "slurmd", *jobs], **quiet)
    print(f"Submitted batch job {number}")


def slurmd(folder, behaviour, *jobs):
    for job in jobs:
        number, _, task = job.partition("_")
        variables = {"SLURM_JOB_ID": number, "SLURM_NTASKS": "1", "SLURM_PROCID": "0"}
        if task:
            variables |= {"SLURM_ARRAY_JOB_ID": number, "SLURM_ARRAY_TASK_ID": task}
        (pending := folder / f"{job}.pending").touch()
        while pending.exists():
            pending.unlink()
            subprocess.run(["bash", folder / f"{number}.script"], env=os.environ | variables)
        (folder / f"{job}.queued").unlink()


def srun(folder, behaviour, *words):
    command = words[words.index(sys.executable) :]
    os.execv(command[0], command)


def squeue(folder, behaviour, *words):
    print("\n".join(path.stem for path in folder.glob("*.queued")))


def scontrol(folder, behaviour, action, subject):
    if action == "show":
        print(f"MaxArraySize            = {behaviour['max_array_size']}")
    elif behaviour["requeues"]:
        (folder / f"{subject}.pending").touch()
    else:
        sys.exit("Requested operation is presently disabled")


if __name__ == "__main__":
    state = Path(sys.argv[1])
    globals()[sys.argv[2]](state, json.loads((state / "behaviour.json").read_text()), *sys.argv[3:])
