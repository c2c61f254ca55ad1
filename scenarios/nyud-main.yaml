# The paper's NYUD-v2 scenario (Table 17)
extends: pascal-main
tasks:
  edge: active
  semseg: inactive
  depth: left
  normals: new
data:
  name: nyud
  size: [448, 576]
