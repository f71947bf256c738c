apiVersion: v2
name: baton
description: A cluster of Baton game relays
type: application
version: 0.2.0
appVersion: 0.2.0
