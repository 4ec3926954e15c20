-- Reads a fenced value, and stamps it so that no earlier holder can write after this read.
-- KEYS: the value's hash
-- ARGV: fence
-- Returns the value or nil; or the stamp, as an integer, if that is above the fence.
local found = redis.call('HMGET', KEYS[1], 'fence', 'value')
local stamp = tonumber(found[1]) or 0
if tonumber(ARGV[1]) < stamp then return stamp end
redis.call('HSET', KEYS[1], 'fence', ARGV[1])
return found[2]
