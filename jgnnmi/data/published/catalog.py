"""The public sets that load by name. Their sources and credit are in docs/data.md."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path

from jgnnmi.data.graph import Graph
from jgnnmi.data.published import archives
from jgnnmi.data.published.geom_gcn import read_geom_gcn
from jgnnmi.data.published.planetoid import read_planetoid


@dataclasses.dataclass(frozen=True, kw_only=True)
class Source:
    """Where a set's files come from, and how they become its graph.

    Attributes:
        base_url: Joined with a file's name, its address.
        checksums: Each file's SHA-256. A file without one is never downloaded.
        fingerprint: The published graph's fingerprint, before any class filter, if it is known.
        archive_url: The archive that holds the files, if they have no addresses of their own.
        min_class_size: The GAP paper's class filter, for the sets that it prepares.
    """

    read: Callable[[Path, str], Graph]
    checksums: Mapping[str, str | None]
    base_url: str = ""
    archive_url: str | None = None
    fingerprint: str | None = None
    min_class_size: int | None = None


FACEBOOK = "facebook100/"
SMALLEST_SCHOOL_CLASS = 1000

_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data/"
_GEOM_GCN = (
    "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/"
    "f1fc0d14b3b019c562737240d06ec83b07d16a8f/new_data/"
)

SOURCES = {
    "cora": Source(
        read=read_planetoid,
        base_url=_PLANETOID,
        checksums={
            "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
            "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
            "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
            "ind.cora.test.index": (
                "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875"
            ),
            "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
            "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
        },
        fingerprint="ecc11f89b7918f66660c4eab2919e2e0cab3b6bb738a25be727c12d7a12f4572",
    ),
    "citeseer": Source(
        read=read_planetoid,
        base_url=_PLANETOID,
        checksums={
            "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
            "ind.citeseer.ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
            "ind.citeseer.graph": (
                "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7"
            ),
            "ind.citeseer.test.index": (
                "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4"
            ),
            "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
            "ind.citeseer.ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
        },
        fingerprint="c47db14aa88840e776fd6bf916bd0580e276f4c427beee1ead2ef42ce9bd4a1c",
    ),
    "pubmed": Source(
        read=read_planetoid,
        base_url=_PLANETOID,
        checksums={
            "ind.pubmed.allx": "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
            "ind.pubmed.ally": "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
            "ind.pubmed.graph": "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
            "ind.pubmed.test.index": (
                "b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5"
            ),
            "ind.pubmed.tx": "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
            "ind.pubmed.ty": "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
        },
        fingerprint="d00e082543f4ba87399cd9e83257fe122e453c596e0e764572933bef12e1e15c",
    ),
    "chameleon": Source(
        read=read_geom_gcn,
        base_url=_GEOM_GCN + "chameleon/",
        checksums={
            "out1_graph_edges.txt": (
                "45ac593de9207470090230c8fd76beeb2f60b5371a9be088e8bf31e7f0619a4b"
            ),
            "out1_node_feature_label.txt": (
                "5fd29736ff31b43a1bfcf305bc8b4cffc3103fb0957667976b2ea0f78aedcf5b"
            ),
        },
        fingerprint="f8148544bf2c917a74af92e799741ed293fe4307c89dca2c1f1125e959d576bf",
    ),
    "chameleon_filtered": Source(
        read=lambda folder, name: archives.read_npz(folder / f"{name}.npz", name),
        base_url="https://github.com/yandex-research/heterophilous-graphs/raw/main/data/",
        checksums={
            "chameleon_filtered.npz": (
                "bf46f07e1fb5249280447e5fe3100f3e82fc4b93ad1e13ffcfdec924b6ac0bb5"
            )
        },
        fingerprint="665a67a06f7c23fe64c12c2bac65a7d1c8c771fcaefdaf9b732321a7d2fcba0c",
    ),
    "amazon_computers": Source(
        read=lambda folder, name: archives.read_npz(folder / archives.AMAZON_FILE, name),
        base_url="https://github.com/shchur/gnn-benchmark/raw/master/data/npz/",
        checksums={
            archives.AMAZON_FILE: "736ba1d9fd85eac2da83a5ad25c463f04b0031a6ca01563f90a7099d9e8ffb2c"
        },
        fingerprint="9b51ff712896106d90c36778c15099f3dc5b5d6fc0ba05e9138d79441e4e2c94",
    ),
    "reddit": Source(
        read=archives.read_reddit,
        archive_url="https://data.dgl.ai/dataset/reddit.zip",
        checksums=dict.fromkeys(archives.REDDIT_FILES),
        min_class_size=10_000,
    ),
    "ogbn-products": Source(
        read=archives.read_ogb,
        archive_url="http://snap.stanford.edu/ogb/data/nodeproppred/products.zip",
        checksums=dict.fromkeys(f"raw/{file}" for file in archives.OGB_FILES),
        min_class_size=100_000,
    ),
}


def school_source(school: str, checksum: str | None = None, graph: str | None = None) -> Source:
    return Source(
        read=archives.read_facebook100,
        base_url="https://github.com/sisaman/pyg-datasets/raw/main/datasets/facebook100/",
        checksums={f"{school}.mat": checksum},
        fingerprint=graph,
        min_class_size=SMALLEST_SCHOOL_CLASS,
    )


SOURCES[f"{FACEBOOK}Amherst41"] = school_source(
    "Amherst41",
    "3108e4b2edb01be05c5a61147583a40e61012820fff7eebe621dd26018caaf00",
    "1d5fa20f1ef37544832dc6010f3b0b89fb012ff386d484a8f1c10e51eb7c001d",
)
SOURCES[f"{FACEBOOK}Berkeley13"] = school_source(
    "Berkeley13",
    "e8bcf00096b9cc18d95d1401ead634c0f5c4303511dc48b5e8056732387ce291",
    "d835abe74a96ee12acad2362ff6957952f0f7e178a627fbeb1eb2f14b69e8191",
)
