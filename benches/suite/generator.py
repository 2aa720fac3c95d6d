"""The code generator beside Volo's, which is pilota-build with a client and a server, and Apache's compiler."""

import json
import os
import tempfile
from pathlib import Path

from . import large_idl
from .build import Part
from .harness import BUILT, DEMO_IDL, ROOT, TIDEWEIR, Command, cost, medians, output
from .page import Row, Rows, figure

# What each generator's code depends on.
CRATES = {"tideweir": ["tideweir_thrift"], "Volo": ["anyhow", "pilota", "volo", "volo_thrift"], "Apache": ["thrift"]}


def costs(rounds: int) -> Rows:
    built = artifacts()
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large.thrift")
        large.write_text(large_idl.text(200))
        for idl, turns in [(DEMO_IDL, rounds), (large, 1)]:
            label = f"{idl.stem}, {len(idl.read_text().splitlines()):,} lines"
            for generator in CRATES:
                yield {"IDL": label, "Generator": generator} | generate_and_check(generator, idl, built, turns)
            command: Command = [TIDEWEIR, "gen", idl, "--out", Path(folder, idl.stem)]
            secs = medians(cost, {"gen": command}, rounds)["gen"]["cpu secs"]
            yield {"IDL": label, "Generator": "`tideweir gen`", "Generating": figure(secs * 1e3, "ms")}


def generate_and_check(generator: str, idl: Path, built: dict[str, Path], rounds: int) -> Row:
    def once(_: None) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder)
            generate: Command = [built["generators"], generator.lower(), idl]
            root, edition = out / ("thrift/generated.rs" if generator == "tideweir" else "generated.rs"), 2024
            if generator == "Apache":
                generate, root, edition = ["thrift", "--gen", "rs", "-out", out, idl], out / f"{idl.stem}.rs", 2021
            generating = cost(generate, env=os.environ | {"OUT_DIR": folder})
            lines = sum(len(file.read_text().splitlines()) for file in out.rglob("*.rs"))

            check: Command = ["rustc", root, f"--edition={edition}", "--crate-type=lib", "--emit=metadata"]
            check += ["--cap-lints=allow", f"--out-dir={out}", f"-Ldependency={BUILT / 'deps'}"]
            check += [f"--extern={name}={built[name]}" for name in CRATES[generator]]
            return cost(check, cwd=ROOT) | {"generating": generating["cpu secs"], "lines": lines}

    figures = medians(once, {generator: None}, rounds)[generator]
    return {
        "Generating": figure(figures["generating"] * 1e3, "ms"),
        "Lines": f"{figures['lines']:,.0f}",
        "Checking": figure(figures["cpu secs"], "s"),
        "Compiler's memory": figure(figures["peak MiB"], "MiB"),
    }


def artifacts() -> dict[str, Path]:
    """The optimised libraries by name, and under "generators" that package's build script."""
    built = {}
    for line in output([*Part.PROGRAMS.value, "--message-format=json"], timeout=1800, cwd=ROOT).splitlines():
        message = json.loads(line)
        if message["reason"] != "compiler-artifact":
            continue
        kinds, file = message["target"]["kind"], Path(message["filenames"][0])
        if "custom-build" in kinds and Path(message["manifest_path"]) == ROOT / "benches/generators/Cargo.toml":
            built["generators"] = file
        elif "lib" in kinds and message["profile"]["opt_level"] != "0" and message["target"]["name"] != "generators":
            built[message["target"]["name"]] = file
    return built
