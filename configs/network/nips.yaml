# Mnih et al. (2013)
layers: 16C8s4-relu-32C4s2-relu-256N-relu
