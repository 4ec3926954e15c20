-- Makes the fences for several locks that the SET NX commands before it have tried to take.
-- KEYS: a lock and its fence counter, for each
-- ARGV: a value, for each
-- Returns a fence for each, or 0 if the lock doesn't hold that value.
--#include parts/clock.lua
--#include parts/fence.lua

local locks, fences = {}, {}
for index = 1, #ARGV do locks[index] = KEYS[2 * index - 1] end
for index, value in ipairs(redis.call('MGET', unpack(locks))) do
  fences[index] = value == ARGV[index] and mint(KEYS[2 * index]) or 0
end
return fences
