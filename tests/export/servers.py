"""Throwaway PostgreSQL and MariaDB servers, each on a socket in its own temporary folder."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_PATIENCE = 120


def program(name, *folders):
    path = os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])
    return shutil.which(name, path=path)


def postgres_program(name):
    return program(name, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))


def mysql_program():
    """MariaDB, unless RULEBOX_TEST_MYSQLD gives the path of MySQL's own server."""
    return os.environ.get("RULEBOX_TEST_MYSQLD") or program("mariadbd", "/usr/sbin")


@contextmanager
def postgres(connect):
    """Gives a connection, and the folder of the server's socket."""
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with TemporaryDirectory(prefix="rulebox-") as folder:
        if user:
            shutil.chown(folder, user)
        data = f"{folder}/data"
        setup = [postgres_program("initdb"), "--no-sync", "--no-locale", "-E", "UTF8"]
        _run([*setup, "-U", "owner", "-A", "trust", data], folder, user)
        Path(data, "pg_hba.conf").write_text("local all owner trust\nlocal all all password\n")
        server = [postgres_program("postgres"), "-D", data, "-k", folder, "-h", "", "-F"]
        with _serving(server, folder, user, signal.SIGINT, lambda: connect(folder)) as connection:
            yield connection, folder


@contextmanager
def mysql(connect):
    """Gives a connection, and the server's socket."""
    with TemporaryDirectory(prefix="rulebox-") as folder:
        server, socket = mysql_program(), f"{folder}/socket"
        options = ["--no-defaults", f"--datadir={folder}/data"]
        options += ["--user=root"] if os.geteuid() == 0 else []
        if "mariadb" in Path(server).name:
            setup = [program("mariadb-install-db"), *options, "--skip-test-db"]
            _run([*setup, "--auth-root-authentication-method=normal"], folder, None)
        else:
            options.append("--mysqlx=OFF")
            _run([server, *options, "--initialize-insecure"], folder, None)
        options += [f"--socket={socket}", "--skip-networking", "--innodb-flush-log-at-trx-commit=0"]
        command = [server, *options]
        with _serving(command, folder, None, signal.SIGTERM, lambda: connect(socket)) as connection:
            yield connection, socket


def _run(command, folder, user):
    ran = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@contextmanager
def _serving(command, folder, user, stop, connect):
    log = Path(folder, "log")
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, user=user, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + _PATIENCE
        while (connection := connect()) is None:
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        with connection:
            yield connection
    finally:
        process.send_signal(stop)
        process.wait(_PATIENCE)
