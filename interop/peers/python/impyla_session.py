"""impyla keeps a session with HiveServer2 through `tideweir proxy`. Its arguments: MODE HIVE_PORT TIDEWEIR"""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from impala import dbapi

import harness

PROXY = 10010


def open_session(mode: str) -> Any:
    http = {"use_http_transport": True, "http_path": "cliservice"} if mode == "server2-http" else {}
    login = {"auth_mechanism": "PLAIN", "user": "ada", "password": "tide"}
    return dbapi.connect("127.0.0.1", PROXY, timeout=300, **login, **http).cursor()


def query(cursor: Any, statement: str) -> Any:
    cursor.execute(statement)
    return cursor.fetchall()


def main(mode: str, hive: str, tideweir: str, pid_file: Path) -> None:
    options = ["--listen", f"127.0.0.1:{PROXY}", "--backend", f"127.0.0.1:{hive}", "--pid-file", str(pid_file)]
    with harness.serve(PROXY, tideweir, "proxy", *options) as first:
        session = open_session(mode)
        session.execute("CREATE TEMPORARY VIEW tides AS SELECT id, repeat('x', 100) AS padding FROM range(20000)")
        assert query(session, "SELECT * FROM tides ORDER BY id") == [(n, "x" * 100) for n in range(20000)]

        first.send_signal(signal.SIGUSR2)
        deadline = time.monotonic() + 60
        while (successor := int(pid_file.read_text())) == first.pid:
            assert time.monotonic() < deadline, "the proxy did not restart"
            time.sleep(0.02)
        try:
            assert query(session, "SELECT count(*) FROM tides") == [(20000,)]
            assert query(open_session(mode), "SHOW VIEWS") == []
        finally:
            os.kill(successor, signal.SIGKILL)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], sys.argv[3], Path(folder) / "pid")
