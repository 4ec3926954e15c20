-- Says how long ago this incarnation of the server was reached by a client, and records that if it is new.
-- KEYS: the grace key
-- ARGV: the incarnation's name; or "", only to read
-- Returns {the name that is recorded or "", ms since then}. The key's TTL is the clock.
local key, name, lifetime = KEYS[1], ARGV[1], '63072000000'
local left = redis.call('PTTL', key)
local passed = lifetime - left
local found = left >= 0 and passed >= 0 and redis.pcall('GET', key)
if type(found) == 'string' and (name == found or name == '') then return {found, passed} end
if name ~= '' then redis.call('SET', key, name, 'PX', lifetime) end
return {name, 0}
