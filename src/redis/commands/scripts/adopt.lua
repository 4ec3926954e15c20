-- Gives an exclusive lock to a new holder, if it still has the token of the one that detached it.
-- KEYS: lock, [fence counter]
-- ARGV: the new value, ttl ms, the old token
-- Returns {1, the fence}, or {0, -1} if the lock has neither that token nor the new value.
local key, counter = KEYS[1], KEYS[2]
local value, ttl, old = ARGV[1], tonumber(ARGV[2]), ARGV[3]
--#include parts/read.lua
--#include parts/clock.lua
--#include parts/fence.lua

local held = read(key)
if held == value then -- A retry, or a copy that is late and must not undo a renewal.
  ttl = math.max(ttl, redis.call('PTTL', key))
elseif type(held) ~= 'string' or string.match(held, '^%S*') ~= old then
  -- A write that changes nothing, so that a replica that lags refuses instead of saying no.
  if held then redis.call('SET', key, value, 'NX', 'PX', ARGV[2]) else redis.call('DEL', key) end
  return {0, -1}
end
local fence = mint(counter)
redis.call('SET', key, value, 'PX', digits(ttl))
return {1, fence}
