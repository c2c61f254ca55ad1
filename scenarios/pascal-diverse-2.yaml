# Combination 2 of the paper's Table 9; pascal-main is the first
extends: pascal-main
tasks: {normals: active, sal: inactive, edge: inactive, semseg: left, parts: new}
