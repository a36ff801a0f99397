#!/bin/sh
# Runs a command with the variables that init wrote for its service. In the Compose file, or in
# `docker inspect`, anyone could read them.
set -eu
if [ -f /secrets/environment ]; then
    set -a
    . /secrets/environment
fi
exec "$@"
