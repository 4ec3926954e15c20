-- Does what extend.lua does, for several locks.
-- KEYS: a lock, for each
-- ARGV: a value and a ttl in ms, for each
-- Returns 1 if all hold their values. Otherwise 1 or 0 for each; one with 0 is unchanged.
--#include parts/extend.lua

local values = redis.call('MGET', unpack(KEYS))
local results, all = {}, true
for index = 1, #KEYS do
  local mine = values[index] == ARGV[2 * index - 1]
  if mine then extend(KEYS[index], ARGV[2 * index]) else all = false end
  results[index] = mine and 1 or 0
end
return all and 1 or results
