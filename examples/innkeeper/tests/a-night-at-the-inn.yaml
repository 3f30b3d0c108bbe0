# Play it with `storystate test examples/innkeeper`.
seed: 7
steps:
  - user: A room, please. The name is Tam.
    model:
      - calls:
          - {name: delta_stat, arguments: {name: gold, delta: -5}}
          - {name: set_memory, arguments: {key: guest, value: Tam}}
      - Five gold. Sleep well, Tam.
    expect:
      prompt: [A bed costs 5 gold, The causeway floods at dusk]
      state:
        studio.character-stats: {stats.gold.value: 45}

  # A swipe gives the gold back. Her memories follow the user, so they stay.
  - swipe: true
    model: [We are full.]
    expect:
      state:
        studio.character-stats: {stats.gold.value: 50}
        studio.memory-store: {memories.guest: Tam}

  - user: A game of bones, then.
    model:
      - calls: [{name: roll_dice, arguments: {query: 2d6}}]
      - The bones clatter.
    expect:
      not_prompt: [Sleep well]
      state:
        studio.random:
          history[-1].total: 6   # The seed decides it.
