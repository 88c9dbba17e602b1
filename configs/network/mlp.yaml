layers: 256N-relu-256N-relu
