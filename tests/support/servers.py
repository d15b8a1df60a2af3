"""Other people's servers, as processes."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

from tests.support import need


@contextmanager
def started(command, port, stdout=subprocess.DEVNULL, **options):
    """The process, once it listens on `port`."""
    with subprocess.Popen(command, stdout=stdout, **options) as process:
        try:
            while not _listens(port):
                assert process.poll() is None, f"{command} did not start"
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def nginx(folder, port, locations, settings=""):
    """One process that serves `folder`."""
    temporary = " ".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; {"user root;" if os.geteuid() == 0 else ""}
        events {{ worker_connections 4096; }}
        http {{
            access_log off; {temporary} default_type application/json; {settings}
            server {{ listen 127.0.0.1:{port}; root {folder}; {locations} }}
        }}""")
    return started([need("nginx"), "-e", "stderr", "-c", str(folder / "nginx.conf")], port)
