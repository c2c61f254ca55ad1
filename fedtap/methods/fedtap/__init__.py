"""FedTAP: federated task-aware prototypes. Equation numbers are the paper's.

Shapes: N participants, M prototypes, d the prototypes' width, D a part's weights.
"""
