-- Puts a value that nobody renews in a holder's place, for the time that its lease has left.
-- KEYS: lock, [holders]
-- ARGV: the holder's value, the new value
-- Returns 1 if the new value has that place, also from an earlier copy of this request; or 0.
local key, holders, old, new = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
--#include parts/read.lua

local held = read(key)
if held == old then redis.call('SET', key, new, 'KEEPTTL') end
if held == old or held == new then return 1 end
if not holders or type(held) ~= 'string' or not redis.call('ZSCORE', holders, held) then return 0 end

local expiry = redis.call('ZSCORE', holders, old)
if expiry then
  redis.call('ZADD', holders, expiry, new)
  redis.call('ZREM', holders, old)
end
return redis.call('ZSCORE', holders, new) and 1 or 0
