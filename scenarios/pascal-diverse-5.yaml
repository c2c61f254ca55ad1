# Combination 5 of the paper's Table 9; pascal-main is the first
extends: pascal-main
tasks: {edge: active, semseg: inactive, parts: inactive, normals: left, sal: new}
