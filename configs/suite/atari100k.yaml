# The games and the budget of Kaiser et al. (2020), scored by one last evaluation (Agarwal et al., 2021).
steps: 100_000
env: {sticky: 0, noop_max: 30, fire: false}
eval: {epsilon: 0.001, episodes: 100, every: 100_000}
games: [Alien, Amidar, Assault, Asterix, BankHeist, BattleZone, Boxing, Breakout, ChopperCommand, CrazyClimber,
  DemonAttack, Freeway, Frostbite, Gopher, Hero, Jamesbond, Kangaroo, Krull, KungFuMaster, MsPacman, Pong, PrivateEye,
  Qbert, RoadRunner, Seaquest, UpNDown]
