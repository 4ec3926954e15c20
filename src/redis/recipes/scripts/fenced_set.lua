-- Writes a fenced value. The hash remembers its last write, so that a retry is recognised and a copy
-- that lands late doesn't undo the same holder's next write.
-- KEYS: the value's hash
-- ARGV: fence, value, client, the write's number in that client
-- Returns 0; or the stamp, if that is above the fence.
local found = redis.call('HMGET', KEYS[1], 'fence', 'writer', 'write')
local stamp, writer = tonumber(found[1]) or 0, ARGV[1] .. ' ' .. ARGV[3]
if found[2] == writer and found[3] == ARGV[4] then return 0 end
if tonumber(ARGV[1]) < stamp then return stamp end
if found[2] == writer and (tonumber(found[3]) or 0) > tonumber(ARGV[4]) then return 0 end
redis.call('HSET', KEYS[1], 'fence', ARGV[1], 'value', ARGV[2], 'writer', writer, 'write', ARGV[4])
return 0
