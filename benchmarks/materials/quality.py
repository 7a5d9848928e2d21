"""Material streams beside PCA, PTM and HSH: `python -m benchmarks.materials.quality SOURCE ...`.

A source is an RTI folder, or an .npz of a BTF whose pictures run over lights, then views. Each leaves its own file of
results; `python -m benchmarks.materials.report` turns those into tables and plots.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path
from typing import Any

import codec
from benchmarks.materials.baselines import hsh_terms, ptm_terms
from benchmarks.materials.cases import Case
from benchmarks.materials.claims import claims

RESULTS = Path(__file__).with_name("results") / "quality"
RTI_K, BTF_K, CUT_K = 9, 8, 5
POLYNOMIALS = {"PTM": ptm_terms} | {f"HSH {order}": partial(hsh_terms, order=order) for order in (1, 2, 3)}


def stream(case: Case, k: int | None, effort: float) -> dict[str, Any]:
    start = time.process_time()
    data = codec.encode(case.source, model="material", k=k, effort=effort)
    seconds, info = time.process_time() - start, codec.inspect(data)
    cuts = [codec.truncate(data, k=count) for count in range(1, info.k + 1)]
    return {
        "effort": effort,
        "CPU seconds": seconds,
        "header bytes": info.header_size,
        "shares": [channel.share for channel in info.channels],
        "cuts": [{"bytes": len(cut), **case.of_material(codec.decode(cut))} for cut in cuts],
    }


def peers(case: Case) -> dict[str, Any]:
    files = case.jpeg_files()
    results = {
        "PCA": {count: case.of_pca(count) for count in (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 24, 32, 48)},
        "PCA files": {measure: _frontier(files, measure) for measure in ("fitted", "unseen")},
    }
    if case.is_rti:
        results["PCA, RBF chosen on the unseen lights"] = case.of_pca(RTI_K, case.best_rbf(RTI_K))
        results |= {name: case.of_polynomial(terms) for name, terms in POLYNOMIALS.items()}
    return results


def _frontier(files: list[dict[str, float]], measure: str) -> list[list[float]]:
    """Bytes, PSNR, components and JPEG quality of the files that no smaller one beats."""
    kept: list[list[float]] = []
    for file in sorted(files, key=lambda file: file["bytes"]):
        if not kept or file[measure] > kept[-1][1]:
            kept.append([file["bytes"], file[measure], file["components"], file["quality"]])
    return kept


def save(path: Path, results: dict[str, Any]) -> None:
    """Add to what the file holds."""
    results = (json.loads(path.read_text()) if path.exists() else {}) | results
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 4))
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument(
        "--parts", nargs="+", choices=["stream", "narrow", "chosen", "peers", "claims"], help="default: all"
    )
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--claims-effort", type=float, default=0.25)
    parser.add_argument("--first-unseen", type=int, default=7, choices=range(8), help="counted from 0")
    parser.add_argument("--output", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    for source in arguments.sources:
        case, path = Case(source, arguments.first_unseen), arguments.output / f"{source.stem}.json"
        kind, k = ("RTI", RTI_K) if case.is_rti else ("BTF", BTF_K)
        parts = arguments.parts or ["stream", "peers", *(["narrow", "chosen"] if case.is_rti else ["claims"])]
        save(path, {"kind": kind, "shape": case.shape, "first unseen": arguments.first_unseen})
        if "stream" in parts:
            save(path, {"stream": stream(case, k, arguments.effort)})
        if "peers" in parts:
            save(path, peers(case))
        if "narrow" in parts:
            save(path, {"narrow": stream(case, CUT_K, arguments.effort)})
        if "chosen" in parts:
            save(path, {"chosen": stream(case, None, arguments.effort)})
        if "claims" in parts:
            save(path, {"claims": claims(case, k, arguments.claims_effort)})
        print(f"{source}: done", flush=True)
        del case  # a BTF takes gigabytes


if __name__ == "__main__":
    main()
