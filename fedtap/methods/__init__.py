"""Federated methods, one file each, behind the interface in `base`."""

from typing import TYPE_CHECKING

from fedtap.registry import Registry

if TYPE_CHECKING:
    from fedtap.methods.base import Method


METHODS: "Registry[Method]" = Registry(
    "method",
    "fedtap.methods.base:Method",
    {
        "fedtap": "fedtap.methods.fedtap.method:FedTAP",
        "fedtap-literal": "fedtap.methods.fedtap.literal:LiteralFedTAP",
        "central": "fedtap.methods.central:Central",
        "local": "fedtap.methods.local:Local",
        "fedavg": "fedtap.methods.fedavg:FedAvg",
        "fedavg-encoder": "fedtap.methods.fedavg:FedAvgEncoder",
        "fedprox": "fedtap.methods.fedprox:FedProx",
        "fednova": "fedtap.methods.fednova:FedNova",
        "scaffold": "fedtap.methods.scaffold:Scaffold",
        "ditto": "fedtap.methods.ditto:Ditto",
        "mocha": "fedtap.methods.mocha:MOCHA",
        "matfl": "fedtap.methods.matfl:MaTFL",
        "fedhca2": "fedtap.methods.fedhca2:FedHCA2",
        "lander": "fedtap.methods.lander:LANDER",
        "fedta": "fedtap.methods.fedta:FedTA or fedtap.methods.incremental.fedta:FedTA",
        "fedlwf": "fedtap.methods.incremental.fedlwf:FedLwF",
        "target": "fedtap.methods.incremental.target:TARGET",
        "mfcl": "fedtap.methods.incremental.mfcl:MFCL",
        "fedvit": "fedtap.methods.incremental.fedvit:FedViT",
        "fedl2p": "fedtap.methods.incremental.fedl2p:FedL2P",
        "feddualp": "fedtap.methods.incremental.feddualp:FedDualP",
        "fedmgp": "fedtap.methods.incremental.fedmgp:FedMGP",
    },
)
