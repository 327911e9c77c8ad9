"""Runs the commands of docs/clusters.md against an sshd of its own. It needs namespaces of its own
too, as tests/loopback-only gives, because the launcher calls `ray stop`."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from benchmarks.scratch_cluster import CHECKOUT, is_isolated, wait_for
from data.options import SyntheticOptions
from data.sources.synthetic import generate_clicks

STUDY = {
    "data": {"kind": "table", "path": "clicks.csv", "label": "click"},
    "models": {"dcap": {"embedding_size": 4}},
    "training": {"max_epochs": 1},
    "confirm": {"seeds": 1},
    "resources": {"max_concurrent": 1},
}


def shell(command, **options):
    print("$", command, flush=True)
    subprocess.run(command, shell=True, check=True, stdin=subprocess.DEVNULL, **options)


def start_sshd(scratch, home):
    """A login as root, whose home is `home`, and which keeps the isolating variables."""
    home.mkdir()
    shutil.copy(Path.home() / "ray_bootstrap_config.yaml", home)
    (home / ".bashrc").write_text(f"export PATH={Path(sys.executable).parent}:$PATH\n")
    (home / ".hushlogin").touch()
    users = f"root:x:0:0::{home}:/bin/bash\nsshd:x:101:65534::/run/sshd:/usr/sbin/nologin\n"
    (scratch / "passwd").write_text(users)
    shell("mount --bind passwd /etc/passwd && mount -t tmpfs none /run", cwd=scratch)
    Path("/run/sshd").mkdir()
    shell("for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done", cwd=scratch)
    kept = [f"{k}={v}" for k, v in os.environ.items() if k.startswith(("RAY_", "XDG_", "DCAP_"))]
    settings = [
        "ListenAddress 127.0.0.1",
        f"HostKey {scratch}/host",
        f"AuthorizedKeysFile {scratch}/user.pub",
        "StrictModes no",
        "PidFile none",
        f"SetEnv {' '.join(kept)}",
    ]
    (scratch / "sshd_config").write_text("\n".join(settings))
    shell(f"/usr/sbin/sshd -f {scratch}/sshd_config")
    wait_for(answers, "sshd", 30)
    login = f"ssh -i {scratch}/user -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    shell(f"""{login} 127.0.0.1 'test "$HOME $RAY_USAGE_STATS_ENABLED" = "{home} 0"'""")


def answers():
    with suppress(OSError), socket.create_connection(("127.0.0.1", 22)):
        return True
    return False


def prepare_laptop(scratch, laptop):
    shutil.copytree(CHECKOUT, laptop, ignore=shutil.ignore_patterns(".*", "runs", "docs"))
    # The real MovieLens would need a download.
    stand_in = STUDY | {"data": {"kind": "synthetic", "rows": 2000}}
    (scratch / "head/movielens").write_text(json.dumps(stand_in))
    launcher = laptop / "cluster/local.yaml"
    filled_in = {
        "head_ip": "127.0.0.1",
        "worker_ips": "[]",
        "ssh_user": "root",
        "ssh_private_key": scratch / "user",
    }
    for key, value in filled_in.items():
        launcher.write_text(re.sub(f"{key}: .*", f"{key}: {value}", launcher.read_text()))


def main(scratch):
    assert is_isolated()
    assert os.getpid() < 10, "`ray stop` would reach other processes"
    laptop = scratch / "laptop"
    # The launcher keeps its state, and Ray its sockets, in a folder with a short path.
    os.environ["RAY_TMPDIR"] = os.environ["TMPDIR"] = "/run"
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    start_sshd(scratch, scratch / "head")
    prepare_laptop(scratch, laptop)

    manual = (CHECKOUT / "docs/clusters.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    for command in "".join(blocks).splitlines():
        if command.startswith("ray dashboard"):
            continue  # on one machine the tunnel's port is the dashboard's own
        shell(re.sub(r"^ray (up|down)", r"\g<0> --yes", command), cwd=laptop)
        if command.startswith("ray up"):
            rows = generate_clicks(SyntheticOptions(kind="synthetic", rows=2000))
            rows.to_csv(laptop / "clicks.csv", index=False)
            (laptop / "clicks.yaml").write_text(json.dumps(STUDY))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
