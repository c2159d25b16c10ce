#!/bin/sh
# Which slice, mesh, batch and remat policy is cheapest for Llama 3 8B, and what will a trillion
# tokens cost? Give your own prices for a chip and an hour:
#   examples/search_llama.sh --price v5e=1,v6e=2,v5p=3 --report search.html
exec softtpu compare --slices v5e-256,v6e-64,v5p-128 \
  --vary batch=1,2,4,8 --vary remat=full,minimal --vary tensor=1,4 \
  --tokens 'batch * devices * 8192' --total 1T "$@" \
  -- python "$(dirname "$0")/size_llama.py" --model llama3-8b --flash \
  --batch '{batch}' --remat '{remat}' --tensor '{tensor}'
