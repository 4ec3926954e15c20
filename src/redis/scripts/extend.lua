-- Makes an exclusive lock last at least so long. It writes even when it lasts longer already, so that
-- a replica refuses and WAIT has a write to cover.
-- KEYS: lock
-- ARGV: value, ttl ms
-- Returns 1 if the lock holds this value, or 0.
--#include parts/read.lua

if read(KEYS[1]) ~= ARGV[1] then return 0 end
local left = redis.call('PTTL', KEYS[1])
if left >= tonumber(ARGV[2]) then
  redis.call('PEXPIRE', KEYS[1], string.format('%.0f', math.max(left, 1)))
elseif left >= 0 then
  redis.call('PEXPIRE', KEYS[1], ARGV[2])
end
return 1
