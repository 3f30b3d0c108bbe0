# Play it with `storystate test`, in the character's folder.
seed: 7 # The same seed draws the same entry.
steps:
  - user: Any news?
    model: # What the model answers, round by round. Without this key, a real one is asked.
      - calls: [{name: $tool}]
      - People are talking.
    expect:
      state: # By agent, JMESPath expressions and their values.
        $agent:
          length(drawn): 1

  # A swipe takes the draw back.
  - swipe: true
    model: [Nothing worth telling.]
    expect:
      state:
        $agent:
          drawn: null
