# Combination 3 of the paper's Table 9; pascal-main is the first
extends: pascal-main
tasks: {parts: active, normals: inactive, sal: inactive, edge: left, semseg: new}
