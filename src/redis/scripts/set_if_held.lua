-- Stores a cache entry, unless its builder has lost the lock.
-- KEYS: lock, entry
-- ARGV: the lock's value, the entry's value, its ttl ms
-- Returns 1 if it was stored, or 0.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])
return 1
