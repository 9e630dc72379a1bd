// Gathers what the package needs: the build tools, the licence, and the server with its dependencies.

import { execSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";

const BUNDLE = "dist/server";
// The same wheels wherever this runs. Only PyYAML's has a compiled part, and it works without that.
const WHEELS = "--only-binary=:all: --python-version=3.11 --platform=win_amd64 --no-deps --no-compile";
// An old pip compares a package's demands with the Python that it runs on, whichever is named.
const MANNER = "--ignore-requires-python --no-user --quiet --disable-pip-version-check";
// jedi's stubs for other packages are most of its size, and we ask it only about installed ones.
const UNUSED = ["bin", "_yaml", "jedi/third_party/django-stubs", "jedi/third_party/typeshed/stubs"];

function installTools() {
  const installed = fs.statSync("node_modules/.package-lock.json", { throwIfNoEntry: false });
  if (!installed || installed.mtimeMs < fs.statSync("package-lock.json").mtimeMs) {
    execSync("npm ci --include=dev --ignore-scripts --no-audit --no-fund", { stdio: "inherit" });
  }
}

function installDependencies() {
  const names = process.env.PYTHON ? [process.env.PYTHON] : ["python3", "python", "py"];
  const python = names.find((name) => spawnSync(name, ["-m", "pip", "--version"]).status === 0);
  if (python === undefined) {
    fail(`it needs a Python with pip, and tried ${names.join(", ")}. Name one in the variable PYTHON`);
  }
  const pip = `-m pip install ${MANNER} ${WHEELS} --target=${BUNDLE} --requirement=server-requirements.txt`;
  if (spawnSync(python, pip.split(" "), { stdio: "inherit" }).status !== 0) {
    fail("pip could not fetch the server's dependencies");
  }
  const compiled = fs.readdirSync(BUNDLE, { recursive: true }).filter((name) => name.endsWith(".pyd"));
  for (const name of [...UNUSED, ...compiled]) {
    fs.rmSync(`${BUNDLE}/${name}`, { recursive: true, force: true });
  }
}

function copyServer() {
  const filter = (file) => !file.endsWith("__pycache__");
  fs.cpSync("../server/gradsense", `${BUNDLE}/gradsense`, { recursive: true, filter });
  fs.copyFileSync("launch.py", `${BUNDLE}/__main__.py`);
  const [, version] = /^version = "(.*)"/m.exec(fs.readFileSync("../pyproject.toml", "utf8"));
  const record = `${BUNDLE}/gradsense-${version}.dist-info`;
  fs.mkdirSync(record);
  fs.writeFileSync(`${record}/METADATA`, `Metadata-Version: 2.1\nName: gradsense\nVersion: ${version}\n`);
}

function fail(reason) {
  console.error(`The extension cannot be built: ${reason}.`);
  process.exit(1);
}

process.chdir(dirname(dirname(fileURLToPath(import.meta.url))));
installTools();
fs.rmSync(BUNDLE, { recursive: true, force: true });
installDependencies();
copyServer();
fs.copyFileSync("../LICENSE", "LICENSE");
