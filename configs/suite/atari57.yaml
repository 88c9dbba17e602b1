# 200M frames from no-op starts, with no sticky actions and games cut off at 108,000 frames (Hessel et al., 2018).
steps: 50_000_000
env: {sticky: 0, noop_max: 30, fire: false}
eval: {epsilon: 0.001, episodes: 100, every: 1_000_000}
games: [Alien, Amidar, Assault, Asterix, Asteroids, Atlantis, BankHeist, BattleZone, BeamRider, Berzerk, Bowling,
  Boxing, Breakout, Centipede, ChopperCommand, CrazyClimber, Defender, DemonAttack, DoubleDunk, Enduro, FishingDerby,
  Freeway, Frostbite, Gopher, Gravitar, Hero, IceHockey, Jamesbond, Kangaroo, Krull, KungFuMaster, MontezumaRevenge,
  MsPacman, NameThisGame, Phoenix, Pitfall, Pong, PrivateEye, Qbert, Riverraid, RoadRunner, Robotank, Seaquest,
  Skiing, Solaris, SpaceInvaders, StarGunner, Surround, Tennis, TimePilot, Tutankham, UpNDown, Venture, VideoPinball,
  WizardOfWor, YarsRevenge, Zaxxon]
