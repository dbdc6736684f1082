#!/bin/sh
# A shell service: it shows its work in `supervisectl status` and feeds the watchdog.
set -eu

while true; do
    visits=$(psql --no-psqlrc -Atc 'SELECT count(*) FROM visits' postgres)
    systemd-notify --ready --status="$visits visits" WATCHDOG=1
    sleep 2
done
