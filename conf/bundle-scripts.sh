#!/usr/bin/env bash
# Rebuilds the report's copies of its JavaScript libraries, with their licences. It needs npm.
set -euo pipefail
templates="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../app/cofollow/report/templates"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"
npm install --silent --prefix . d3-zoom@3.0.0 d3-selection@3.0.0 tabulator-tables@6.7.1 fflate@0.8.4 esbuild

licences() {
  echo "/*! Bundled by conf/bundle-scripts.sh."
  for part in "$@"; do
    printf '\n%s\n\n' "$(node -p "const p = require('./$part/package.json'); p.name + ' ' + p.version")"
    cat "$part/LICENSE"
  done
  echo "*/"
}

bundle() {
  npx esbuild --bundle --minify --format=iife --global-name="$1" --log-level=error
}

{
  licences node_modules/d3-*
  echo 'export {zoom, zoomIdentity} from "d3-zoom"; export {select} from "d3-selection";' | bundle d3
} >"$templates/d3-zoom.min.js"
{
  licences node_modules/fflate
  echo 'export {unzlibSync} from "fflate";' | bundle fflate
} >"$templates/fflate.min.js"
{
  licences node_modules/tabulator-tables
  # From its sources, so that the modules which the page does not use are left out.
  sources=./node_modules/tabulator-tables/src/js
  {
    echo "import Tabulator from '$sources/core/Tabulator.js';"
    for module in Ajax Edit Filter Format Page Sort; do
      echo "import $module from '$sources/modules/$module/$module.js'; Tabulator.registerModule($module);"
    done
    echo "export {Tabulator};"
  } | bundle tabulator
} >"$templates/tabulator.min.js"
npx esbuild --minify --log-level=error node_modules/tabulator-tables/dist/css/tabulator_simple.css >"$templates/tabulator.min.css"
