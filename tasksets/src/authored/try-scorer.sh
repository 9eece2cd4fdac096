#!/bin/sh
# try-scorer TREE ENTRYPOINT...: runs the scorer on a tree, and prints its report.
set -eu
[ $# -ge 2 ] || { echo "usage: try-scorer TREE ENTRYPOINT..." >&2 && exit 2; }
here=$(cd "$(dirname "$0")" && pwd)
rm -rf @TRIAL@ @ROOT@ @ROOT@-deadline
mkdir -p @TRIAL@/candidate @TRIAL@/input @TRIAL@/output @TRIAL@/scorer/fixtures
cp -R "$1/." @TRIAL@/candidate/repo
cp -R @PACKAGE@/. "$here/.trial/run-candidate" @TRIAL@/scorer
cp "$here"/.trial/input/* @TRIAL@/input
shift
cd /output
env @VARIABLES@ "$@"
cat score-report.json
