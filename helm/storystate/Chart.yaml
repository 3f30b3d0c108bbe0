apiVersion: v2
name: storystate
description: Durable, rewindable memory, game state and tools for AI characters
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
