# Wang et al. (2016)
dueling: true
