-- Stores a cache entry, unless its builder has lost the lock. It overwrites nothing at the entry's key.
-- KEYS: entry, its side key, the builder's lock, [the last invalidated build]
-- ARGV: the lock's value, the entry's value, its ttl ms, ["<series> <count> ", the ttl ms for that key]
-- Returns 0 if the lock is lost, or 1.
--#include parts/entry.lua
if redis.call('GET', KEYS[3]) ~= ARGV[1] then
  if KEYS[4] then redis.call('SET', KEYS[4], ARGV[4] .. ARGV[2], 'PX', ARGV[5]) end
  return 0
end
local found = redis.call('SET', KEYS[1], ARGV[2], 'NX', 'PX', ARGV[3]) and ARGV[2] or redis.call('GET', KEYS[1])
if may_be_lock(found) then redis.call('SET', KEYS[2], redis.sha1hex(found) .. ARGV[2], 'PX', ARGV[3]) end
return 1
