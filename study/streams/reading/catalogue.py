"""The named benchmarks: their files, where those are published, and where they are looked for."""

import shlex
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from study.errors import StudyError

# In these, TGB moves destinations past the last source. In the others it numbers ids by first appearance.
SHIFTED = ("tgbl-wiki", "tgbl-uci", "tgbl-enron", "tgbl-subreddit", "tgbl-lastfm")
_SECOND_VERSION = ("tgbl-wiki", "tgbl-review", "tgbl-coin", "tgbl-flight")
TGB = (*SHIFTED, "tgbl-review", "tgbl-coin", "tgbl-comment", "tgbl-flight")
TGB_SEQ = ("ML-20M", "Taobao", "Yelp", "GoogleLocal", "Flickr", "YouTube", "WikiLink")
_BY_LOWER_CASE = {name.lower(): name for name in TGB + TGB_SEQ}

# The addresses that py-tgb 2.3.0 and tgb-seq 0.1.2 download from.
TGB_ADDRESS = "https://object-arbutus.alliancecan.ca/swift/v1/14c95234f6cd4a21a47deafe20cce2a7/tgb"
TGB_SEQ_ADDRESS = "https://huggingface.co/datasets/TGB-Seq"


@dataclass(frozen=True)
class Benchmark:
    """`files` are the edge list and then the negatives. Each has an address, its own or that of a zip."""

    name: str
    folder: str
    files: dict[str, str]

    def own_folder(self, root: str | Path | None) -> Path:
        return Path(root or ".").expanduser().absolute() / self.folder

    def missing(self, folder: Path) -> list[str]:
        return [file for file in self.files if not (folder / file).is_file()]

    def find(self, root: str | Path | None) -> Path | None:
        """The folder that has all the files: under `root`, or where TGB's loader puts them for that root."""
        folders = [self.own_folder(root)]
        if self.name in TGB and (package := find_spec("tgb")):
            # TGB appends its `root`, even an absolute one, to the folder of its package.
            homes = package.submodule_search_locations or []
            folders += [Path(f"{home}/{root or 'datasets'}", self.folder) for home in homes]
        return next((folder for folder in folders if not self.missing(folder)), None)

    def not_found(self, root: str | Path | None) -> StudyError:
        folder = self.own_folder(root)
        option = f" --data-root {shlex.quote(str(root))}" if root else ""
        return StudyError(
            f"{self.name} needs {', '.join(self.missing(folder))} in {folder}: run `study download"
            f" {self.name}{option}`, or pass the folder that holds {self.folder}/ as --data-root"
        )


def is_benchmark_name(name: str) -> bool:
    """Whether the name is meant as a benchmark's, though it may be none that can be loaded."""
    return name.lower() in (*_BY_LOWER_CASE, "patent") or name.startswith("tgbl-")


def benchmark_named(name: str) -> Benchmark:
    if name.lower() == "patent":
        raise StudyError(
            "Patent is not offered: its validation and test events interleave in time, and a split here is"
            " three periods; pass Patent.csv as a file to split it by time"
        )
    if name.lower() not in _BY_LOWER_CASE:
        raise StudyError(f"{name!r} is no file or benchmark: the benchmarks are {', '.join(TGB + TGB_SEQ)}")
    name = _BY_LOWER_CASE[name.lower()]
    if name in TGB_SEQ:
        files = [f"{name}.csv", f"{name}_test_ns.npy"]
        return Benchmark(
            name, name, {file: f"{TGB_SEQ_ADDRESS}/{name}/resolve/main/{file}" for file in files}
        )
    version = "_v2" if name in _SECOND_VERSION else ""
    files = [f"{name}_edgelist{version}.csv", f"{name}_val_ns{version}.pkl", f"{name}_test_ns{version}.pkl"]
    archive = f"{TGB_ADDRESS}/{name}{version.replace('_', '-')}.zip"
    return Benchmark(name, name.replace("-", "_"), dict.fromkeys(files, archive))
