"""Counts visits in PostgreSQL and in Redis, through their own clients to need no library."""
import os
import subprocess
from wsgiref.types import StartResponse, WSGIEnvironment


def last_word(*command: str) -> str:
    return subprocess.check_output(command, text=True).split()[-1]


def application(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    count = "INSERT INTO visits DEFAULT VALUES; SELECT count(*) FROM visits"
    stored = last_word("psql", "--no-psqlrc", "-Atc", count, "postgres")
    cached = last_word("redis-cli", "-p", os.environ["CACHE_PORT"], "incr", "visits")
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [f"{stored} in the database, {cached} in the cache\n".encode()]
