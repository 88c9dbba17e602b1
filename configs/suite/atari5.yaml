# The five games that best predict the Atari-57 median (Aitchison et al., 2023), under Atari-57's protocol.
steps: 50_000_000
env: {sticky: 0, noop_max: 30, fire: false}
eval: {epsilon: 0.001, episodes: 100, every: 1_000_000}
games: [BattleZone, DoubleDunk, NameThisGame, Phoenix, Qbert]
