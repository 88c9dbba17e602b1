# Espeholt et al. (2018); network.width multiplies the channels.
layers: 16C3z-MP3s2z-res-res-32C3z-MP3s2z-res-res-32C3z-MP3s2z-res-res-relu-256N-relu
