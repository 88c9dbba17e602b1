# Mnih et al. (2015)
layers: 32C8s4-relu-64C4s2-relu-64C3-relu-512N-relu
