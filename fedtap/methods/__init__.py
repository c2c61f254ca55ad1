"""Federated methods, one file each, behind the interface in `base`."""

from dataclasses import replace
from typing import TYPE_CHECKING

from fedtap.registry import Registry

if TYPE_CHECKING:
    from fedtap.methods.base import Method

METHODS: "Registry[Method]" = Registry(
    "method",
    "fedtap.methods.base:Method",
    {
        "fedtap": "fedtap.methods.fedtap.method:FedTAP",
        "fedtap-literal": "fedtap.methods.fedtap.method:LiteralFedTAP",
        "central": "fedtap.methods.central:Central",
        "local": "fedtap.methods.local:Local",
        "fedavg": "fedtap.methods.fedavg:FedAvg",
        "fedavg-encoder": "fedtap.methods.fedavg:FedAvgEncoder",
        "fedprox": "fedtap.methods.fedprox:FedProx",
        "ditto": "fedtap.methods.ditto:Ditto",
        "mocha": "fedtap.methods.mocha:MOCHA",
        "matfl": "fedtap.methods.matfl:MaTFL",
        "fedhca2": "fedtap.methods.fedhca2:FedHCA2",
        "lander": "fedtap.methods.lander:LANDER",
        "fedta": "fedtap.methods.fedta:FedTA",
    },
    light=True,
)

STAGED_METHODS: "Registry[Method]" = replace(
    METHODS,
    bundled={
        **{name: METHODS.bundled[name] for name in ("fedtap", "fedtap-literal", "local")},
        "fedavg": "fedtap.methods.incremental.fedavg:FedAvg",
        "fedprox": "fedtap.methods.incremental.fedprox:FedProx",
        "fednova": "fedtap.methods.incremental.fednova:FedNova",
        "fedlwf": "fedtap.methods.incremental.fedlwf:FedLwF",
        "target": "fedtap.methods.incremental.target:TARGET",
        "mfcl": "fedtap.methods.incremental.mfcl:MFCL",
        "fedvit": "fedtap.methods.incremental.fedvit:FedViT",
        "fedl2p": "fedtap.methods.incremental.fedl2p:FedL2P",
        "feddualp": "fedtap.methods.incremental.feddualp:FedDualP",
        "fedmgp": "fedtap.methods.incremental.fedmgp:FedMGP",
        "fedta": "fedtap.methods.incremental.fedta:FedTA",
    },
)
"""Those for class-incremental scenarios. A name in both registries may have two forms."""
