"""Throwaway servers, each in its own temporary folder, on a socket there or on the loopback."""

import os
import shutil
import signal
import socket as sockets
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_PATIENCE = 300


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


def trino_home():
    """The unpacked server, whose folder RULEBOX_TEST_TRINO names."""
    return os.environ.get("RULEBOX_TEST_TRINO")


@contextmanager
def trino(connect):
    """Gives a connection, and a folder. The catalog hive reads Parquet files there."""
    with sockets.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with TemporaryDirectory(prefix="rulebox-") as folder:
        settings = {
            "config.properties": {
                "node.environment": "test",
                "node.bind-ip": "127.0.0.1",
                "node.internal-address": "127.0.0.1",
                "http-server.http.port": port,
                "http-server.log.enabled": "false",
                "discovery.uri": f"http://127.0.0.1:{port}",
                "web-ui.enabled": "false",
                "task.concurrency": 1,
                "query.max-history": 5,
                "query.min-expire-age": "10s",
            },
            "etc/catalog/hive.properties": {
                "connector.name": "hive",
                "hive.metastore": "file",
                "hive.metastore.catalog.dir": Path(folder, "metastore").as_uri(),
                "hive.security": "allow-all",
            },
        }
        for name, lines in settings.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text("".join(f"{k}={v}\n" for k, v in lines.items()))
        # It would load all of its fifty plugins.
        Path(folder, "plugin").mkdir()
        Path(folder, "plugin/hive").symlink_to(Path(trino_home(), "plugin/hive"))
        command = [program("java"), "-Xmx4G", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        command += ["-XX:ReservedCodeCacheSize=512M", "-Djdk.attach.allowAttachSelf=true"]
        command += ["-Dconfig=config.properties", "-cp", f"{trino_home()}/lib/*"]
        command += ["io.trino.server.TrinoServer"]
        files = Path(folder)
        with _serving(command, folder, None, signal.SIGKILL, lambda: connect(port, files)) as ready:
            yield ready, files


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
