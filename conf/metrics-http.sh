#!/bin/sh
# Answers one HTTP request, whatever it asks for, with the tree's metrics. See metrics.ini.
end=$(printf '\r')
while read -r line && [ -n "${line%"$end"}" ]; do :; done

if body=$(supervisectl metrics); then
    status='200 OK'
else
    status='503 Service Unavailable'
fi
printf 'HTTP/1.0 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\r\n' "$status"
printf '%s\n' "$body"
