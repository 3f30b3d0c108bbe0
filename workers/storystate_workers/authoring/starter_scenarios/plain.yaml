# Play it with `storystate test`, in the character's folder.
steps:
  - user: Mara promises to mend the sail.
    model: # What the model answers, round by round. Without this key, a real one is asked.
      - calls: [{name: note_promise, arguments: {who: Mara, what: Mend the sail}}]
      - She will be held to it.
    expect:
      state: # By agent, JMESPath expressions and their values.
        $agent:
          promises[0].who: Mara

  - user: What was promised?
    model: [A mended sail.]
    expect:
      prompt: ["1. Mara: Mend the sail"]
