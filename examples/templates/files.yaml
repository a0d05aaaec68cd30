kind: sink-template
name: files
description: A JSON Lines file for each stream.

sink:
  type: file
  path: out/shop/${stream}.jsonl
