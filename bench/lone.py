"""Prints two medians in milliseconds: from a commit in PostgreSQL until its row can be read in
ClickHouse, and from the start of a direct insert until that row can be read."""

import http.client
import os
import ssl
import statistics
import subprocess
import sys
import time

ROUNDS = 21
QUIET_SECONDS = 0.53

server = http.client.HTTPSConnection(
    "127.0.0.1", int(sys.argv[1]), context=ssl.create_default_context(cafile="server.crt")
)


def ask(sql: str) -> bytes:
    login = {"X-ClickHouse-User": "default", "X-ClickHouse-Key": os.environ["PGPASSWORD"]}
    server.request("POST", "/?database=lone", sql, login)
    response = server.getresponse()
    answer = response.read()
    if response.status != http.HTTPStatus.OK:
        sys.exit(answer.decode())
    return answer


def until_readable(table: str, key: int, since: float) -> float:
    while not ask(f"SELECT id FROM {table} FINAL WHERE id = {key}"):
        time.sleep(0.002)
    return 1000 * (time.monotonic() - since)


def main() -> None:
    through, direct = [], []
    ask("CREATE TABLE direct AS t1")
    with subprocess.Popen(
        ["psql", "-X"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as psql:
        assert psql.stdin and psql.stdout
        for key in range(ROUNDS):
            time.sleep(QUIET_SECONDS)
            print(f"INSERT INTO t1 VALUES ({key}, 1, 'a');", file=psql.stdin, flush=True)
            psql.stdout.readline()
            through.append(until_readable("t1", key, time.monotonic()))

            began = time.monotonic()
            ask(f"INSERT INTO direct VALUES ({key}, 1, 'a', {2**62}, 0)")
            direct.append(until_readable("direct", key, began))
    print(f"{statistics.median(through):.1f} {statistics.median(direct):.1f}")


main()
