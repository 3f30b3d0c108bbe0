# A scenario cannot start a run, so this checks the two agents that game.lua relies on.
seed: 1
steps:
  - command: roll 3d20
    expect:
      state:
        studio.random:
          length(history[0].rolls): 3
        studio.character-stats: {stats.gold.value: 0}

  - user: I carry the gold out.
    model:
      - calls: [{name: delta_stat, arguments: {name: gold, delta: 31, reason: the sunken vault}}]
      - It is heavier than it looks.
    expect:
      state:
        studio.character-stats: {stats.gold.value: 31}
