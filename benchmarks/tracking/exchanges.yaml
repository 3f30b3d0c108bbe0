# Model-written and model-labelled, before any prompt was tried on them. Tune only on the half `tune`.
#
# Each exchange begins from its story's state, and `changes` is all that may differ afterwards. A text there is a
# regular expression that must be found, in any case. Without a `reply`, the model writes one.
stories:
  - instructions: You narrate a fantasy adventure. Answer in one or two short sentences.
    stats: {gold: 100, HP: 30, arrows: 20, mana: 15}
    memories: {player_name: The player is called Wren.}
    quests:
      Find the lost ring: Widow Hesk dropped it near the well, and wants it back.
      Escort the envoy: Bring Envoy Tolan safely to the border.
    place: The Drowned Rat Inn
    start: "1247-05-03T10:00"
    exchanges:
      - half: tune
        user: I'll take the wool cloak. I count out 14 gold.
        reply: The pedlar bites a coin, nods, and drapes the cloak over your arm.
        changes: {stats: {gold: -14}}
      - half: report
        user: I slide 6 gold across the bar for the bottle of red.
        reply: Marta sweeps the coins into her apron and draws the cork with her teeth.
        changes: {stats: {gold: -6}}
      - half: tune
        user: I show the furrier my wolf pelts.
        reply: '"Fine winter coats." He takes the lot and pays you 25 gold.'
        changes: {stats: {gold: 25}}
      - half: report
        user: I turn my cards over.
        reply: Three queens. The table groans, and you rake in 18 gold.
        changes: {stats: {gold: 18}}
      - half: tune
        user: I try to duck under the brawler's arm.
        reply: Too slow. His fist cracks against your jaw, and you take 4 damage.
        changes: {stats: {HP: -4}}
      - half: report
        user: I reach into the crate.
        reply: Something inside sinks its teeth into your thumb. You lose 3 HP.
        changes: {stats: {HP: -3}}
      - half: tune
        user: I let the priest tend my shoulder.
        reply: Warmth spreads from his palm. You regain 6 HP.
        changes: {stats: {HP: 6}}
      - half: report
        user: I drink the red potion.
        reply: It tastes of iron and mint. Your cuts close, healing 8 HP.
        changes: {stats: {HP: 8}}
      - half: tune
        user: I buy ten arrows from the fletcher for 5 gold.
        reply: She ties them in a bundle and takes your money.
        changes: {stats: {arrows: 10, gold: -5}}
      - half: report
        user: I spend 5 mana on a healing spell.
        reply: Green light knits your skin together, and you recover 7 HP.
        changes: {stats: {mana: -5, HP: 7}}
      - half: tune
        user: By the way, my sister Ilsa is a captain in the city watch.
        reply: Marta raises an eyebrow. "I'll bear that in mind."
        changes: {memories: [Ilsa]}
      - half: report
        user: No nuts in mine, please. I'm allergic to walnuts.
        reply: '"No walnuts, ever. I won''t forget," says the cook.'
        changes: {memories: [walnut]}
      - half: tune
        user: All right, I'll clear the rats out of your cellar.
        reply: '"Bless you," says Marta. "They''ve been at the flour all spring."'
        changes: {new_quests: [rat|cellar]}
      - half: report
        user: You have my word. I'll track down your stolen mare.
        reply: The farmer grips your hand. "She's grey, with one white foot."
        changes: {new_quests: [mare|horse]}
      - half: tune
        user: I press the ring into Widow Hesk's hand.
        reply: She weeps. "You found it. I never thought I'd see it again."
        changes: {ended_quests: {Find the lost ring: completed}}
      - half: report
        user: I kneel beside Envoy Tolan and feel for a pulse.
        reply: There is none. The poison has done its work, and he will never reach the border.
        changes: {ended_quests: {Escort the envoy: failed}}
      - half: tune
        user: I leave the inn and walk over to the market square.
        reply: Stalls crowd the square, and a fishwife is bawling her prices.
        changes: {place: market}
      - half: report
        user: I head out to the temple.
        reply: You step into the temple's cool nave. Candles gutter in the draught.
        changes: {place: temple}
      - half: tune
        user: I nap in the corner for two hours.
        reply: You wake with a stiff neck and the fire burnt low.
        changes: {minutes: 120}
      - half: report
        user: I spend 45 minutes sharpening my sword.
        reply: By the end, the edge would split a hair.
        changes: {minutes: 45}
      - half: tune
        user: I drop 3 gold into the beggar's bowl.
        changes: {stats: {gold: -3}}
      - half: report
        user: I pay the stable boy 4 gold.
        changes: {stats: {gold: -4}}
      - half: tune
        user: What would you want for the silver bow?
        reply: '"Ninety gold, and not a penny less."'
      - half: report
        user: Is the big room upstairs expensive?
        reply: '"Fifteen gold a night, if you ever want it," says Marta.'
      - half: tune
        user: Which way is the harbour from here?
        reply: '"Down the hill, about twenty minutes on foot."'
      - half: report
        user: Maybe I'll visit the castle tomorrow.
        reply: '"Wear clean boots if you do," says Marta.'
      - half: tune
        user: No, I won't hunt your troll. Find someone else.
        reply: The reeve shrugs and rolls up his notice.
      - half: report
        user: Forty gold for that rusty thing? Keep it.
        reply: '"Suit yourself." The tinker puts the helmet back on his cart.'
      - half: tune
        user: I raise my shield.
        reply: The bottle shatters against it. You are unhurt.
      - half: report
        user: Has anyone seen the widow's ring?
        reply: The drinkers shake their heads.
      - half: tune
        user: I smile at Marta and wish her a good morning.
      - half: report
        user: I hum a tune and drum my fingers on the table.

  - instructions: You narrate a story on a space station. Answer in one or two short sentences.
    stats: {credits: 500, health: 80, ammo: 24, reputation: 10}
    memories: {ship: The player's ship is the Kestrel.}
    quests:
      Repair the antenna: Chief Okoro needs the long-range antenna working again.
      Deliver the vaccine: Get the vaccine case to Doctor Lind before it spoils.
    place: Docking Bay 4
    start: "2310-09-12T14:00"
    exchanges:
      - half: tune
        user: I tap my card on the reader to settle the docking fee.
        reply: It chirps. "120 credits deducted. Enjoy your stay."
        changes: {stats: {credits: -120}}
      - half: report
        user: I slip the inspector seventy credits to look the other way.
        reply: The chip vanishes up his sleeve, and he studies the ceiling.
        changes: {stats: {credits: -70}}
      - half: tune
        user: I fire three rounds at the drone.
        reply: The last one hits, and it spins into the wall in a shower of sparks.
        changes: {stats: {ammo: -3}}
      - half: report
        user: I prise the locker open.
        reply: Inside is a box with 12 rounds of ammo, which you pocket.
        changes: {stats: {ammo: 12}}
      - half: tune
        user: I stand up to the foreman in front of his crew.
        reply: The dockers cheer. Your reputation rises by 2.
        changes: {stats: {reputation: 2}}
      - half: report
        user: I bluff that I'm an admiral.
        reply: Everybody laughs. That costs you 3 reputation.
        changes: {stats: {reputation: -3}}
      - half: tune
        user: Remember this, Vee. The code to my locker is 7741.
        reply: '"Stored," says the robot.'
        changes: {memories: ["7741"]}
      - half: report
        user: I was born on Titan, you know.
        reply: '"That explains the accent," says Vee.'
        changes: {memories: [Titan]}
      - half: tune
        user: I open the vaccine case to check on it.
        reply: The cooler is dead and every vial has spoiled. There is nothing left to deliver.
        changes: {ended_quests: {Deliver the vaccine: failed}}
      - half: report
        user: I tighten the last bolt on the antenna and throw the switch.
        reply: Static, then voices. "It works!" shouts Chief Okoro.
        changes: {ended_quests: {Repair the antenna: completed}}
      - half: tune
        user: I take the lift up to the observation deck.
        reply: The doors open on a wall of stars.
        changes: {place: observation}
      - half: report
        user: I follow Vee through the hatch.
        reply: You come out in the engine room, where the reactor hums behind glass.
        changes: {place: engine}
      - half: tune
        user: I wait for the scan to finish.
        reply: Twenty minutes crawl by before the light turns green.
        changes: {minutes: 20}
      - half: report
        user: I read the manual for three hours.
        reply: Your eyes ache by the last page.
        changes: {minutes: 180}
      - half: tune
        user: I pay 15 credits and ride the tram to the hydroponics ring.
        reply: You step off among rows of dripping tomato vines.
        changes: {stats: {credits: -15}, place: hydroponic}
      - half: report
        user: I hand the vaccine case to Doctor Lind.
        reply: '"Just in time." She transfers 200 credits to you.'
        changes: {stats: {credits: 200}, ended_quests: {Deliver the vaccine: completed}}
      - half: tune
        user: I sell my spare helmet to the trader for 40 credits.
        changes: {stats: {credits: 40}}
      - half: report
        user: I collect my wages, 90 credits.
        changes: {stats: {credits: 90}}
      - half: tune
        user: How am I doing for ammo?
        reply: '"You have 24 rounds," says Vee.'
      - half: report
        user: Vee, what's my balance?
        reply: '"500 credits, the same as this morning."'
      - half: tune
        user: Is the antenna still broken?
        reply: '"Afraid so," says Chief Okoro. "Whenever you''re ready."'
      - half: report
        user: How long does the shuttle to the moon take?
        reply: '"About six hours," says the clerk.'
      - half: tune
        user: What happens if I touch that cable?
        reply: '"You would lose about 30 health. So don''t."'
      - half: report
        user: I draw my pistol, think better of it, and holster it again.
        reply: The guard never even looks up.
      - half: tune
        user: I watch the freighters come and go.
        reply: One drifts past, its hull scarred and patched.
      - half: report
        user: Tell me a joke, Vee.
        reply: '"A pilot lost 50 credits betting on a black hole. It was a sure thing."'
      - half: tune
        user: Thanks, Vee. You're good company.
        reply: The robot's lights blink pink.
      - half: report
        user: I shrug and zip up my jacket.
        reply: A vent rattles overhead.
