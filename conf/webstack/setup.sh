#!/bin/sh
# Gives each user a folder, and puts the code where all of them can read it.
set -eu

install -d -m 755 "$STATE" "$STATE/code"
install -d -m 755 -o postgres -g postgres "$STATE/db"
install -d -m 700 -o redis -g redis "$STATE/cache"
install -d -m 700 -o www-data -g www-data "$STATE/proxy"
install -m 644 visits.py counter.sh migrate.sql nginx.conf "$STATE/code"
sed -i "s|@STATE@|$STATE|; s|@HTTP_PORT@|$HTTP_PORT|" "$STATE/code/nginx.conf"
