# Play it with `storystate test examples/game-master`.
seed: 3
steps:
  - user: I ask around the quay until the light goes.
    model:
      - calls:
          - {name: gazetteer, arguments: {query: Seal Kirk}}
          - {name: advance_time, arguments: {minutes: 100, note: asked around the quay}}
      - Nobody has seen Rook, and dusk comes down.
    expect:
      prompt: [Find the keeper, gone by morning, "Fired 5 minutes ago: Dusk"]

  # The referee is a sub-agent, so the second and third rounds are its own.
  - user: I jump for the ladder.
    model:
      - calls: [{name: referee, arguments: {input: The player jumps for a wet ladder.}}]
      - calls: [{name: roll_dice, arguments: {query: d20+2}}]
      - The ruling is a bad landing.
      - calls: [{name: delta_stat, arguments: {name: health, delta: -2}}]
      - You hit the rungs hard.
    expect:
      prompt: [The ruling is a bad landing.]
      reply: You hit the rungs hard.
      state:
        studio.character-stats: {stats.health.value: 10}
        studio.random: {length(history): 1}

  - swipe: true
    model: [You think better of it.]
    expect:
      state:
        studio.character-stats: {stats.health.value: 12}
