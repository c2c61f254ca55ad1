# Combination 4 of the paper's Table 9; pascal-main is the first
extends: pascal-main
tasks: {semseg: active, parts: inactive, normals: inactive, sal: left, edge: new}
